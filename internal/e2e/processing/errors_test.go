package processing

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

var errBad = errors.New("bad amount")

// However the handler fails on "c", after sending its output, Run stops with "a" and "b" committed.
func TestFailureCommitsWhatCameBefore(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(context.Context, *job, *txn.Output) error
		want error
		text string
	}{
		"error":  {func(context.Context, *job, *txn.Output) error { return errBad }, errBad, ""},
		"panic":  {func(context.Context, *job, *txn.Output) error { panic(errBad) }, errBad, "errors_test.go"},
		"no-dlq": {func(context.Context, *job, *txn.Output) error { return txn.Reject(errBad) }, errBad, "DeadLetterTopic"},
		"no-such-topic": {func(ctx context.Context, _ *job, out *txn.Output) error {
			_ = out.Send(ctx, semel.Message{Topic: "missing"})
			return nil
		}, protocol.ErrUnknownTopicOrPartition, `"missing"`},
		"too-large": {func(ctx context.Context, j *job, out *txn.Output) error {
			return out.Send(ctx, semel.Message{Topic: j.out, Key: []byte("k"), Value: make([]byte, 30_000), Partition: semel.At(0)})
		}, protocol.ErrMessageTooLarge, "max.message.bytes"},
		"no-key-on-compacted": {func(ctx context.Context, j *job, out *txn.Output) error {
			return out.Send(ctx, semel.Message{Topic: j.out, Value: []byte("v"), Partition: semel.At(0)})
		}, protocol.ErrInvalidRecord, "this record is at fault"},
	} {
		for _, batched := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/batched=", batched), func(t *testing.T) {
				j := newJob(t, 1, "max.message.bytes=20000", "cleanup.policy=compact")
				j.feed(0, "a", "b", "c", "d")
				handler := func(ctx context.Context, in semel.Record, out *txn.Output) error {
					if err := j.copy(ctx, in, out); err != nil || string(in.Value) != "c" {
						return err
					}
					return c.fail(ctx, j, out)
				}
				want, where := []string{"a", "b"}, "offset 2 of "+j.in+"-0"
				var err error
				if batched {
					j.config.Consumer.MaxPollRecords = 2
					err = j.runBatched(handler)
					if name == "error" || name == "panic" || name == "no-such-topic" {
						where = "offsets 2 to 3 of " + j.in + "-0"
					}
				} else {
					err = j.run(handler)
				}
				require.ErrorIs(t, err, c.want)
				assert.ErrorContains(t, err, where)
				assert.ErrorContains(t, err, c.text)
				assert.Equal(t, want, j.outputs())
				assert.Equal(t, map[int32]int64{0: 2}, j.offsets())
			})
		}
	}
}

func (j *job) runBatched(handler txn.Handler) error {
	p, err := txn.NewBatchProcessor(j.cluster(), j.config, func(ctx context.Context, in []semel.Record, out *txn.Output) error {
		for _, record := range in {
			if err := handler(ctx, record, out); err != nil {
				return err
			}
		}
		return nil
	})
	require.NoError(j.t, err)
	return j.finish(p)
}

func TestRejectedRecordIsDeadLetteredUntouched(t *testing.T) {
	for name, run := range map[string]func(*job, txn.Handler) error{"single": (*job).run, "batched": (*job).runBatched} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, 1)
			j.config.DeadLetterTopic, j.config.Stores = j.Topic(t, 1), []string{"counts"}
			written := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
			j.feed(0, "k")
			j.Write(t, &kgo.Record{Topic: j.in, Key: []byte("k"), Timestamp: written, Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("7")}}})
			j.feed(0, "k")

			require.NoError(t, run(j, func(ctx context.Context, in semel.Record, out *txn.Output) error {
				if err := count(j.out)(ctx, in, out); err != nil || in.Value != nil {
					return err
				}
				return fmt.Errorf("converting: %w", txn.Reject(errors.New(strings.Repeat("é", 600))))
			}))

			assert.Equal(t, []string{"k=1", "k=2"}, j.outputs(), "the rejected record's output and state change are dropped")
			assert.Equal(t, map[int32]int64{0: 3}, j.offsets())
			letters := j.Read(t, j.config.DeadLetterTopic, kafka.Committed)
			require.Len(t, letters, 1)
			assert.Equal(t, "k", string(letters[0].Key))
			assert.Nil(t, letters[0].Value)
			assert.True(t, written.Equal(letters[0].Timestamp))
			assert.Equal(t, []kgo.RecordHeader{
				{Key: "trace", Value: []byte("7")}, {Key: "semel.topic", Value: []byte(j.in)}, {Key: "semel.partition", Value: []byte("0")},
				{Key: "semel.offset", Value: []byte("1")}, {Key: "semel.group", Value: []byte(j.config.Group)},
				{Key: "semel.reason", Value: []byte(strings.Repeat("é", 512))},
			}, letters[0].Headers)
		})
	}
}

// A handler that rejects because it was cancelled must not cost a good record.
func TestRejectAfterCancellationIsNotDeadLettered(t *testing.T) {
	j := newJob(t, 1)
	j.config.DeadLetterTopic, j.config.StopGrace = j.Topic(t, 1), time.Millisecond
	j.feed(0, "a", "b")
	blocked := make(chan struct{})
	r := start(t, j.cluster(), j.config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
		if in.Offset == 0 {
			return j.copy(ctx, in, out)
		}
		close(blocked)
		<-ctx.Done()
		return txn.Reject(ctx.Err())
	})
	<-blocked
	require.NoError(t, r.stop())
	assert.Equal(t, []string{"a"}, j.outputs())
	assert.Empty(t, j.Read(t, j.config.DeadLetterTopic, kafka.Uncommitted))
	assert.Equal(t, map[int32]int64{0: 1}, j.offsets())
}

func TestKeptOutputIsInvalid(t *testing.T) {
	j := newJob(t, 1)
	j.config.Stores = []string{"counts"}
	j.feed(0, "a", "b")
	var kept *txn.Output
	require.NoError(t, j.run(func(ctx context.Context, in semel.Record, out *txn.Output) error {
		if kept != nil {
			assert.ErrorContains(t, kept.Send(ctx, semel.Message{Topic: j.out, Value: []byte("late")}), "until its handler returns")
			assert.Error(t, kept.Store("counts").Put([]byte("k"), []byte("late")))
		}
		kept = out
		return j.copy(ctx, in, out)
	}))
	assert.Equal(t, []string{"a", "b"}, j.outputs())
}

func TestMissingDeadLetterTopicFailsAtTheStart(t *testing.T) {
	j := newJob(t, 1)
	j.config.DeadLetterTopic = "missing-dlq"
	assert.ErrorContains(t, j.run(j.copy), `DeadLetterTopic: topic "missing-dlq" does not exist`)
}
