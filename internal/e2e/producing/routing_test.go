package producing

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
)

// Without acknowledgements, hanging up is a broker's only way to say that it leads no longer.
func TestNoAckFollowsALeaderThatHangsUp(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{Guarantee: producer.NoAck})
		w.sendSpaced(p, 0, "a")
		require.NoError(w, w.fake.MoveTopicPartition(w.out, 0, 1))
		w.net.On(kmsg.Produce, w.toBroker(0, faultnet.DropRequest))
		w.sendSpaced(p, 0, "lost", "b", "c")
		w.wantValues("a", "b", "c")
	})
}

func TestAnotherClusterAtTheSameAddressIsNamed(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{})
		w.write(p, "a")
		w.net.On(kmsg.Metadata, faultnet.Rewrite(func(resp *kmsg.MetadataResponse) { resp.ClusterID = new("another") }))
		w.net.On(kmsg.Produce, faultnet.Fail(kerr.UnknownTopicID))
		err := w.failed(w.send(p, w.message("b")))
		require.ErrorIs(w, err, protocol.ErrInconsistentClusterID)
	})
}

func TestEachNewTopicCostsTheSame(t *testing.T) {
	onFake(t, 1, func(w *world) {
		const topics = 200
		var asked atomic.Int64
		w.net.On(kmsg.Metadata, func(c *faultnet.Call) { asked.Add(int64(len(c.Request.(*kmsg.MetadataRequest).Topics))) })
		p := w.producer(producer.Config{})
		for range topics {
			w.stored(w.send(p, semel.Message{Topic: w.topic(1)}))
		}
		require.EqualValues(w, topics, asked.Load())

		time.Sleep(21 * time.Second)
		require.EqualValues(w, 2*topics, asked.Load(), "MetadataInterval reads them all")
	})
}

func TestLingerDoesNotHoldUpThoseWhoWaitForRoom(t *testing.T) {
	onFake(t, 4, func(w *world) {
		p := w.producer(producer.Config{Linger: time.Minute, BufferBytes: 1024})
		w.net.Delay(moment)
		w.send(p, w.message("takes the whole buffer"))
		ctx := w.within(10 * time.Second)
		var senders sync.WaitGroup
		for partition := range int32(4) {
			senders.Go(func() {
				_, err := p.Send(ctx, w.messageAt(partition, strings.Repeat("x", 930)))
				assert.NoError(w, err)
			})
		}
		senders.Wait()
	})
}
