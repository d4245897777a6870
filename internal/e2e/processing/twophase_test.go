package processing

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

func (j *job) producer(config txn.Config) (*txn.Producer, error) {
	config.ID = j.config.ID
	p, err := txn.NewProducer(j.context(), j.cluster(), config)
	if err == nil {
		j.t.Cleanup(func() { _ = p.Close(j.context()) })
	}
	return p, err
}

func (j *job) prepare(p *txn.Producer, values ...string) (*txn.Tx, string) {
	ctx := j.context()
	tx, err := p.Begin(ctx)
	require.NoError(j.t, err)
	require.NoError(j.t, sending(ctx, j.out, values...)(tx))
	token, err := tx.Prepare(ctx)
	require.NoError(j.t, err)
	return tx, token
}

// Whatever has happened since a token was stored, recovering it tells the truth and commits nothing else.
func TestRecoverTellsWhatBecameOfAToken(t *testing.T) {
	type history func(j *job, p *txn.Producer, tx *txn.Tx)
	commit := func(j *job, _ *txn.Producer, tx *txn.Tx) { require.NoError(j.t, tx.Commit(j.context())) }
	abort := func(j *job, _ *txn.Producer, tx *txn.Tx) { require.NoError(j.t, tx.Abort(j.context())) }
	prepareNext := func(j *job, p *txn.Producer, _ *txn.Tx) { j.prepare(p, "next") }
	commitNext := func(j *job, p *txn.Producer, _ *txn.Tx) {
		require.NoError(j.t, p.Do(j.context(), sending(j.context(), j.out, "next")))
	}
	takeOver := func(j *job, _ *txn.Producer, _ *txn.Tx) {
		_, err := j.producer(txn.Config{})
		require.NoError(j.t, err)
	}
	expire := func(j *job, _ *txn.Producer, _ *txn.Tx) { j.AwaitStable(j.t, j.out) }
	deleteRecords := func(j *job, _ *txn.Producer, _ *txn.Tx) {
		j.AwaitStable(j.t, j.out)
		var offsets kadm.Offsets
		offsets.AddOffset(j.out, 0, -1, -1)
		_, err := j.Admin().DeleteRecords(j.context(), offsets)
		require.NoError(j.t, err)
	}
	for name, c := range map[string]struct {
		empty   bool
		timeout time.Duration
		since   []history
		err     error
		visible []string
	}{
		"crash":                       {visible: []string{"v"}},
		"committed":                   {since: []history{commit}, visible: []string{"v"}},
		"committed, next open":        {since: []history{commit, prepareNext}, visible: []string{"v"}},
		"committed, ID taken":         {since: []history{commit, takeOver}, visible: []string{"v"}},
		"committed, record deleted":   {since: []history{commit, takeOver, deleteRecords}, err: semel.ErrUnknownOutcome},
		"aborted, next committed":     {since: []history{abort, commitNext}, err: txn.ErrLost, visible: []string{"next"}},
		"ID taken before its commit":  {since: []history{takeOver}, err: txn.ErrLost},
		"expired":                     {timeout: 3 * time.Second, since: []history{expire}, err: txn.ErrLost},
		"empty, committed, next open": {empty: true, since: []history{commit, prepareNext}},
	} {
		for _, level := range []int{0, 1} {
			t.Run(fmt.Sprint(name, "/classic=", level == 1), func(t *testing.T) {
				j := newJobOn(t, kafka.Config{TransactionVersion: level}, 1)
				p, err := j.producer(txn.Config{Timeout: c.timeout})
				require.NoError(t, err)
				values := []string{"v"}
				if c.empty {
					values = nil
				}
				tx, token := j.prepare(p, values...)
				for _, step := range c.since {
					step(j, p, tx)
				}
				require.NoError(t, p.Close(j.context()))
				for range 2 { // a crash can come just after a recovery, too
					_, err = j.producer(txn.Config{Recover: token + "\r\n"})
					require.ErrorIs(t, err, c.err)
				}
				assert.ElementsMatch(t, c.visible, j.outputs())
			})
		}
	}
}

func TestPreparedTransactionTakesNoMoreAndReportsItsExpiry(t *testing.T) {
	for _, level := range []int{0, 1} {
		t.Run(fmt.Sprint("classic=", level == 1), func(t *testing.T) {
			j := newJobOn(t, kafka.Config{TransactionVersion: level}, 1)
			ctx := j.context()
			p, err := j.producer(txn.Config{Timeout: 3 * time.Second})
			require.NoError(t, err)
			tx, _ := j.prepare(p, "v")
			assert.Error(t, sending(ctx, j.out, "late")(tx))
			assert.ErrorContains(t, p.Do(ctx, sending(ctx, j.out, "other")), "already open")

			j.AwaitStable(t, j.out)
			err = tx.Commit(ctx)
			assert.ErrorIs(t, err, txn.ErrLost)
			assert.ErrorIs(t, err, semel.ErrAborted)
			require.NoError(t, p.Do(ctx, sending(ctx, j.out, "again")))
			assert.Equal(t, []string{"again"}, j.outputs())
		})
	}
}

// Once a token may have been stored, neither a context, a stray Send nor Close may abort its transaction.
func TestOnlyAbortGivesUpAPreparedTransaction(t *testing.T) {
	j := newJob(t, 1)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	p, err := j.producer(txn.Config{})
	require.NoError(t, err)
	tx, _ := j.prepare(p, "a")
	assert.Error(t, sending(ended, j.out, "late")(tx))
	assert.NotErrorIs(t, tx.Commit(ended), semel.ErrAborted)
	require.NoError(t, tx.Commit(j.context()))

	tx, token := j.prepare(p, "b")
	require.NoError(t, p.Close(j.context()))
	err = tx.Commit(j.context())
	assert.ErrorIs(t, err, semel.ErrUnknownOutcome)
	assert.NotErrorIs(t, err, semel.ErrAborted)
	_, err = j.producer(txn.Config{Recover: token})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, j.outputs())
}

// A slow holder must not be told that its data is lost when its successor has committed it.
func TestCommitAfterASuccessorRecoveredIt(t *testing.T) {
	for _, level := range []int{0, 1} {
		t.Run(fmt.Sprint("classic=", level == 1), func(t *testing.T) {
			j := newJobOn(t, kafka.Config{TransactionVersion: level}, 1)
			p, err := j.producer(txn.Config{})
			require.NoError(t, err)
			tx, token := j.prepare(p, "v")
			_, err = j.producer(txn.Config{Recover: token})
			require.NoError(t, err)

			assert.NoError(t, tx.Commit(j.context()))
			_, err = p.Begin(j.context())
			assert.ErrorIs(t, err, semel.ErrFenced)
			assert.Equal(t, []string{"v"}, j.outputs())
		})
	}
}

// On classic a prepared transaction is followed by a new epoch. A coordinator that reloads its state after
// granting that calls the retry fenced, which only a rival at work may bear out.
func TestEpochGrantedJustBeforeARestart(t *testing.T) {
	t.Parallel()
	c := kafka.Start(t, kafka.Config{Version: kafka.V4_0, TransactionVersion: 1})
	ctx, cancel := context.WithTimeout(t.Context(), 2*kafka.Patience)
	defer cancel()
	topic := c.Topic(t, 1)
	open := func(cluster semel.Cluster, id string) *txn.Producer {
		p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: id, Timeout: 2 * kafka.Patience})
		require.NoError(t, err)
		t.Cleanup(func() { _ = p.Close(ctx) })
		return p
	}
	// cutOff leaves a producer without an answer to the InitProducerId after its commit.
	cutOff := func(id string, applied bool) (*txn.Producer, *faultnet.Network) {
		network := faultnet.New(nil)
		t.Cleanup(network.Close)
		p, done := open(semel.Cluster{Brokers: c.Addrs(), Dial: network.Dial}, id), make(chan struct{})
		tx, err := p.Begin(ctx)
		require.NoError(t, err)
		require.NoError(t, sending(ctx, topic, id)(tx))
		_, err = tx.Prepare(ctx)
		require.NoError(t, err)
		network.On(kmsg.InitProducerID, func(call *faultnet.Call) {
			select {
			case <-done:
				return
			default:
			}
			if !applied || call.Forward().(*kmsg.InitProducerIDResponse).ErrorCode == 0 {
				call.Drop()
				network.Cut()
				close(done)
			}
		})
		require.NoError(t, tx.Commit(ctx))
		<-done
		return p, network
	}
	alone, first := cutOff("alone", true)
	zombie, second := cutOff("replaced", false)
	successor := open(semel.Cluster{Brokers: c.Addrs()}, "replaced")
	require.NoError(t, successor.Do(ctx, sending(ctx, topic, "successor")))
	c.AwaitStable(t, topic)
	c.Restart(t, 1)
	first.Heal()
	second.Heal()

	require.NoError(t, alone.Do(ctx, sending(ctx, topic, "goes on")))
	require.ErrorIs(t, zombie.Do(ctx, sending(ctx, topic, "zombie")), semel.ErrFenced)
	require.NoError(t, successor.Do(ctx, sending(ctx, topic, "unharmed")))
	assert.Equal(t, []string{"alone", "replaced", "successor", "goes on", "unharmed"}, kafka.Values(c.Read(t, topic, kafka.Committed)))
}
