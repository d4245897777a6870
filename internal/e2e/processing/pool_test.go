package processing

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/txn"
)

func sending(ctx context.Context, topic string, values ...string) func(*txn.Tx) error {
	return func(tx *txn.Tx) error {
		for _, value := range values {
			d, err := tx.Send(ctx, semel.Message{Topic: topic, Value: []byte(value)})
			if err == nil {
				_, err = d.Wait(ctx)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func (j *job) pool(cluster semel.Cluster, config txn.Config, size int) *txn.Pool {
	pool, err := txn.NewPool(j.context(), cluster, config, size)
	require.NoError(j.t, err)
	j.t.Cleanup(func() { _ = pool.Close(j.context()) })
	return pool
}

func TestPoolCommitsAndAbortsIndependently(t *testing.T) {
	j := newJob(t, 3)
	ctx, pool := j.context(), j.pool(j.cluster(), txn.Config{ID: j.config.ID}, 4)
	want := numbered("kept", 20)
	var callers sync.WaitGroup
	for _, value := range want {
		callers.Go(func() { assert.NoError(t, pool.Do(ctx, sending(ctx, j.out, value))) })
		callers.Go(func() {
			err := pool.Do(ctx, func(tx *txn.Tx) error {
				assert.NoError(t, sending(ctx, j.out, "dropped")(tx))
				return errBad
			})
			assert.ErrorIs(t, err, errBad)
			assert.ErrorIs(t, err, semel.ErrAborted)
		})
	}
	callers.Wait()
	assert.ElementsMatch(t, want, j.outputs())
	stats := pool.Stats()
	assert.Equal(t, int64(20), stats.Commits)
	assert.Equal(t, map[txn.Cause]int64{txn.CauseRequested: 20}, stats.Aborts)
	assert.Zero(t, stats.Producer.BufferedBytes)
}

func TestOneFencedMemberStopsThePool(t *testing.T) {
	j := newJob(t, 1)
	ctx, config := j.context(), txn.Config{ID: j.config.ID}
	old := j.pool(j.cluster(), config, 4)
	j.pool(j.cluster(), config, 1)
	for range 4 {
		assert.ErrorIs(t, old.Do(ctx, sending(ctx, j.out, "zombie")), semel.ErrFenced)
	}
	assert.ErrorIs(t, old.Ping(ctx), semel.ErrFenced)
	assert.Empty(t, j.outputs())
}

func TestShrunkPoolLeavesNothingOpen(t *testing.T) {
	j := newJob(t, 1)
	ctx, config := j.context(), txn.Config{ID: j.config.ID, Timeout: 5 * time.Second}
	cluster, network := j.cluster(), faultnet.New(nil)
	defer network.Close()
	cluster.Dial, cluster.RequestTimeout = network.Dial, 5*time.Second
	old := j.pool(cluster, config, 3)
	crashed, crash := context.WithCancel(ctx)
	var open, callers sync.WaitGroup
	for range 3 {
		open.Add(1)
		callers.Go(func() {
			_ = old.Do(crashed, func(tx *txn.Tx) error {
				err := sending(ctx, j.out, "never")(tx)
				open.Done()
				<-crashed.Done()
				return err
			})
		})
	}
	open.Wait()
	network.Cut()
	crash()
	callers.Wait()
	_ = old.Close(crashed)

	config.Timeout = 0
	require.NoError(t, j.pool(j.cluster(), config, 1).Do(ctx, sending(ctx, j.out, "after")))
	assert.Equal(t, []string{"after"}, j.outputs(), "reading waits for every open transaction")
}
