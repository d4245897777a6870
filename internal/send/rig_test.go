package send

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// rig is a pipeline with one partition, whose sink never runs: the test takes the batches and answers them.
type rig struct {
	*Producer
	t    require.TestingT
	part *Partition
	sink *sink
}

func offlineClient(t *testing.T) *cluster.Client {
	client, err := cluster.New(semel.Cluster{
		Brokers: []string{"nowhere"}, Logger: slog.New(slog.DiscardHandler),
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) { return nil, errors.New("offline") },
	})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

type testingT interface {
	require.TestingT
	Cleanup(func())
}

func newRig(t testingT, client *cluster.Client, config Config, opts Options) *rig {
	config, err := config.WithDefaults()
	require.NoError(t, err)
	r := &rig{Producer: New(client, config, opts), t: t}
	r.stop() // nothing acts behind the test's back
	r.running.Wait()
	t.Cleanup(func() { r.Purge(semel.ErrClosed, true) })
	r.identity.Store(&Identity{ID: 1})

	out := &topic{name: "out", producer: r.Producer}
	out.batchLimit.Store(int64(config.BatchBytes))
	r.arrange(out, &cluster.Topic{Name: "out", Partitions: []cluster.Partition{{Leader: 1}}})
	out.anywhere.Partition, out.anywhere.topic = -1, out
	r.topics.Store(&map[string]*topic{"out": out})
	r.part, r.sink = out.all[0], &sink{producer: r.Producer, wake: make(chan struct{}, 1)}
	r.part.route(r.sink)
	return r
}

func (r *rig) send(msg semel.Message) Delivery {
	msg.Topic = "out"
	d, err := r.Round().Send(context.Background(), &msg)
	require.NoError(r.t, err)
	return d
}

// take puts the next batch in flight, if the window allows one, without waiting out a backoff.
func (r *rig) take() *batch {
	r.part.mu.Lock()
	r.part.paused = false
	r.part.list()
	r.part.mu.Unlock()
	r.sink.listed = r.sink.takeListed(nil)[:0]
	b := r.part.take(r.sink)
	if b != nil {
		b.seal(&r.config, false)
	}
	return b
}

func (r *rig) answer(b *batch, code protocol.Error, offset int64) {
	r.part.landed(b, &reply{answer: answer{code: code}, offset: offset, appendTime: -1})
}

// decode returns the header and records of a batch in wire format, which share no memory with it.
func decode(t require.TestingT, wire []byte) (protocol.BatchHeader, []semel.Message) {
	b, _, err := protocol.NextBatch(wire)
	require.NoError(t, err)
	data := append([]byte{}, wire[protocol.BatchHeaderSize:]...)
	if b.Compression != protocol.NoCompression {
		data, err = protocol.Decompress(nil, data, b.Compression, 1<<20)
		require.NoError(t, err)
	}
	var messages []semel.Message
	for i := range b.Count {
		var record protocol.RawRecord
		size, err := record.Decode(data)
		require.NoError(t, err)
		require.Equal(t, i, record.OffsetDelta)
		data = data[size:]
		messages = append(messages, semel.Message{
			Key: record.Key, Value: record.Value, Headers: record.AppendHeaders(nil), Time: time.UnixMilli(b.BaseTimestamp + record.TimestampDelta),
		})
	}
	require.Empty(t, data)
	return b.BatchHeader, messages
}
