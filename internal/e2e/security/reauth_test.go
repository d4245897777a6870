package security_test

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// renewals counts re-authentications by what their connection last carried.
type renewals struct{ produce, fetch, pipelined, undrained atomic.Int32 }

type watched struct {
	net.Conn
	seen *renewals
	last kmsg.Key
}

func (c *watched) Write(frame []byte) (int, error) {
	key := kmsg.Key(binary.BigEndian.Uint16(frame[4:]))
	switch {
	case key == kmsg.SASLHandshake && c.last == kmsg.Produce:
		c.seen.produce.Add(1)
	case key == kmsg.SASLHandshake && c.last == kmsg.Fetch:
		c.seen.fetch.Add(1)
	}
	c.last = key
	return c.Conn.Write(frame)
}

func (r *renewals) network(t *testing.T) *faultnet.Network {
	n := faultnet.New(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &watched{Conn: conn, seen: r, last: kmsg.ApiVersions}, err
	}, func(c *faultnet.Call) {
		switch {
		case c.InFlight > 1 && c.Key == kmsg.Produce:
			r.pipelined.Add(1)
		case c.InFlight > 1:
			r.undrained.Add(1)
		}
	})
	t.Cleanup(n.Close)
	n.Delay(2 * time.Millisecond)
	return n
}

// Sessions expire every 1.5 s while a producer, a Processor and a consumer are busy. The
// connections must be renewed in place, with nothing in flight, and no record may suffer.
func TestF4_SessionsAreRenewedUnderPipelinedLoad(t *testing.T) {
	for name, sasl := range map[string]semel.SASL{
		"SCRAM":       semel.ScramSHA512("root", unprepped),
		"OAUTHBEARER": bearer("root", 3*time.Second), // a token that was kept would give sessions of no length
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var seen renewals
			cluster := reach(t, brief, nil, sasl)
			cluster.Dial = seen.network(t).Dial
			busy(t, cluster, func() bool { return seen.produce.Load() >= 8 && seen.fetch.Load() >= 4 && seen.pipelined.Load() > 0 })
			assert.Zero(t, seen.undrained.Load())
		})
	}
}

// A broker refuses to renew a session twice in one second, which a token near its end asks for.
func TestF4_ARefusedRenewalCostsOnlyTheConnection(t *testing.T) {
	t.Parallel()
	var seen renewals
	cluster := reach(t, brief, nil, bearer("root", 1400*time.Millisecond))
	cluster.Dial = seen.network(t).Dial
	busy(t, cluster, func() bool { return seen.produce.Load() >= 6 })
}

// busy sends numbers through a Processor to a consumer until enough, and checks what arrived.
func busy(t *testing.T, cluster semel.Cluster, enough func() bool) {
	c := broker(t)
	input, output := c.Topic(t, 1), c.Topic(t, 1)
	running, stop := context.WithCancel(patient(t))
	defer stop()
	all, ctx := errgroup.WithContext(running)

	processor, err := txn.NewProcessor(cluster, txn.ProcessorConfig{ID: input, Group: input, Topics: []string{input}},
		func(ctx context.Context, in semel.Record, out *txn.Output) error {
			return out.Send(ctx, semel.Message{Topic: output, Value: in.Value})
		})
	require.NoError(t, err)
	all.Go(func() error { return processor.Run(ctx) })

	var sent, received []string
	all.Go(func() error {
		p, err := producer.New(ctx, cluster, producer.Config{BatchBytes: 1024})
		if err != nil {
			return err
		}
		for last := false; !last && err == nil; time.Sleep(time.Millisecond) {
			value := strconv.Itoa(len(sent))
			if last = enough(); last {
				value = "last"
			}
			sent = append(sent, value)
			_, err = p.Send(ctx, semel.Message{Topic: input, Value: []byte(value)})
		}
		return errors.Join(err, p.Close(patient(t)))
	})
	all.Go(func() error {
		reader, err := consumer.New(ctx, cluster, consumer.Config{Group: output, Topics: []string{output}})
		if err != nil {
			return err
		}
		defer stop()
		for len(received) == 0 || received[len(received)-1] != "last" {
			batch, err := reader.Poll(ctx)
			if err != nil {
				return errors.Join(err, reader.Close(ctx))
			}
			for r := range batch.All() {
				received = append(received, string(r.Value))
			}
		}
		return reader.Close(ctx)
	})
	require.NoError(t, all.Wait())
	assert.Equal(t, sent, received)
	assert.Equal(t, sent, kafka.Values(c.Read(t, output, kafka.Committed)))
}
