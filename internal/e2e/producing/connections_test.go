package producing

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/fake"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
)

// A peer that accepts and then says nothing must not hold a caller for ever.
func TestF1_SilentHandshakeEnds(t *testing.T) {
	for name, silence := range map[string]func(*world){
		"dial":        func(w *world) { w.net.Freeze() },
		"ApiVersions": func(w *world) { w.net.On(kmsg.ApiVersions, (*faultnet.Call).Stall) },
		"SASL": func(w *world) {
			w.cluster.SASL = semel.Plain("user", "password")
			w.net.On(kmsg.SASLHandshake, (*faultnet.Call).Stall)
		},
		"TLS": func(w *world) {
			w.cluster.TLS = &tls.Config{}
			w.cluster.Dial = func(context.Context, string, string) (net.Conn, error) {
				ours, theirs := net.Pipe()
				go func() { _, _ = io.Copy(io.Discard, theirs) }()
				return ours, nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, 1, func(w *world) {
				silence(w)
				began := time.Now()
				_, err := producer.New(w.ctx, w.cluster, producer.Config{})
				require.ErrorContains(w, err, "Cluster.Brokers")
				require.Equal(w, 10*time.Second, time.Since(began), "DialTimeout, on the fake clock")
			})
		})
	}
}

func TestF1_OneSilentAddressDoesNotStopTheStart(t *testing.T) {
	onFake(t, 3, func(w *world) {
		w.net.Freeze(w.cluster.Brokers[:2]...)
		p := w.producer(producer.Config{})
		_, err := p.SendSync(w.within(5*time.Second), w.messageAt(2, "a"))
		require.NoError(w, err)
	})
}

func TestF1_SilentOrBrokenReplyIsRetried(t *testing.T) {
	for name, rule := range map[string]faultnet.Rule{
		"no reply":       faultnet.StallReply,
		"half a reply":   func(c *faultnet.Call) { c.CutReply(20) },
		"half a request": func(c *faultnet.Call) { c.CutRequest(40) },
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, 1, func(w *world) {
				p := w.producer(producer.Config{})
				w.net.Once(kmsg.Metadata, rule)
				w.net.Once(kmsg.Produce, rule)
				w.write(p, "a", "b")
				w.wantValues("a", "b")
			})
		})
	}
}

func TestF1_IdleConnectionsClosedByTheBroker(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{Guarantee: producer.AtLeastOnce})
		for _, idle := range []time.Duration{time.Second, 10 * time.Minute} {
			w.write(p, "before")
			time.Sleep(idle)
			w.net.Cut()
			w.net.Heal()
			time.Sleep(moment)
			w.write(p, "after")
		}
		w.wantValues("before", "after", "before", "after")
	})
}

// relocate puts the brokers behind names. The bootstrap name leads to the first, and only
// names of the current generation lead anywhere else.
func (w *world) relocate(generation *atomic.Pointer[string]) {
	dial := w.cluster.Dial
	_, firstPort, _ := net.SplitHostPort(w.cluster.Brokers[0])
	w.cluster.Brokers = []string{"bootstrap:" + firstPort}
	w.cluster.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		host, port, _ := net.SplitHostPort(addr)
		if host != "bootstrap" && host != *generation.Load() {
			return nil, errors.New("no such host")
		}
		return dial(ctx, network, net.JoinHostPort("127.0.0.1", port))
	}
	w.net.On(kmsg.Metadata, faultnet.Rewrite(func(resp *kmsg.MetadataResponse) {
		for i := range resp.Brokers {
			resp.Brokers[i].Host = *generation.Load()
		}
	}))
	w.net.On(kmsg.FindCoordinator, faultnet.Rewrite(func(resp *kmsg.FindCoordinatorResponse) { resp.Host = *generation.Load() }))
}

// When every known address is dead, only the bootstrap list leads back to the cluster.
func TestF2_EveryBrokerMoves(t *testing.T) {
	onBoth(t, 3, func(w *world) {
		var generation atomic.Pointer[string]
		generation.Store(new("old"))
		w.relocate(&generation)
		p := w.producer(producer.Config{})
		for _, next := range []string{"new", "newer"} {
			for partition := range int32(3) {
				w.stored(w.send(p, w.messageAt(partition, *generation.Load())))
			}
			generation.Store(&next)
			w.net.Cut()
			w.net.Heal()
		}
		w.wantValues("old", "new", "old", "new", "old", "new")
	})
}

// leaderIs makes a Metadata reply name a leader and an epoch for every partition.
func leaderIs(leader, epoch int32) faultnet.Rule {
	return faultnet.Rewrite(func(resp *kmsg.MetadataResponse) {
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].Leader, topic.Partitions[i].LeaderEpoch = leader, epoch
			}
		}
	})
}

func TestF3_OlderLeaderEpochIsIgnored(t *testing.T) {
	onFake(t, 1, func(w *world) {
		require.NoError(w, w.fake.MoveTopicPartition(w.out, 0, 1))
		p := w.producer(producer.Config{})
		w.write(p, "a")
		next := make(chan struct{})
		stale := w.net.On(kmsg.Metadata, func(c *faultnet.Call) {
			select {
			case <-next:
				c.Stall()
			default:
				close(next)
				leaderIs(0, 0)(c)
			}
		})
		w.await(stale.Hit())
		time.Sleep(moment)
		w.write(p, "b")
		require.Zero(w, p.Stats().Retries, "nothing went to the old leader")
	})
}

func TestF3_LeaderMovesWithoutANewEpoch(t *testing.T) {
	for name, epoch := range map[string]int32{"same": 7, "none": -1} {
		t.Run(name, func(t *testing.T) {
			onFake(t, 1, func(w *world) {
				before := w.net.On(kmsg.Metadata, leaderIs(0, 7))
				p := w.producer(producer.Config{})
				w.write(p, "a")
				before.Remove()
				w.net.On(kmsg.Metadata, leaderIs(2, epoch))
				require.NoError(w, w.fake.MoveTopicPartition(w.out, 0, 2))
				_, err := p.SendSync(w.within(moment), w.message("b"))
				require.NoError(w, err)
			})
		})
	}
}

func TestF3_ErrorEntryErasesNothing(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{})
		w.write(p, "a")
		w.await(w.net.On(kmsg.Metadata, topicsFail(protocol.ErrLeaderNotAvailable)).Hit())
		time.Sleep(time.Minute)
		w.write(p, "b")
	})
}

// Each connection negotiates for itself: during an upgrade, brokers differ.
func TestF6_BrokersOfMixedVersions(t *testing.T) {
	onFake(t, 3, func(w *world) {
		speaks := func(lowest, highest int16) faultnet.Rule {
			return faultnet.Rewrite(func(resp *kmsg.ApiVersionsResponse) {
				for i, key := range resp.ApiKeys {
					if kmsg.Key(key.ApiKey) == kmsg.Produce {
						resp.ApiKeys[i].MinVersion, resp.ApiKeys[i].MaxVersion = lowest, highest
					}
				}
			})
		}
		w.net.On(kmsg.ApiVersions, w.toBroker(0, speaks(0, 8)))
		w.net.On(kmsg.ApiVersions, w.toBroker(1, speaks(10, 11)))
		w.net.On(kmsg.ApiVersions, w.toBroker(2, speaks(12, 99)))
		wire := w.watch()
		w.net.On(kmsg.Produce, faultnet.Rewrite(func(resp *kmsg.ProduceResponse) {
			resp.UnknownTags.Set(77, []byte("news"))
			resp.Topics[0].Partitions[0].UnknownTags.Set(78, []byte("more news"))
		}))
		p := w.producer(producer.Config{})
		for partition, version := range []int16{8, 11, 13} {
			w.stored(w.send(p, w.messageAt(int32(partition), "v")))
			require.Equal(w, version, wire.last().version)
		}
		require.Zero(w, p.Stats().Retries)
	})
}

func TestF6_TopicWithoutAnIDGoesByName(t *testing.T) {
	onFake(t, 1, func(w *world) {
		w.net.On(kmsg.Metadata, faultnet.Rewrite(func(resp *kmsg.MetadataResponse) {
			for i := range resp.Topics {
				resp.Topics[i].TopicID = [16]byte{}
			}
		}))
		w.write(w.producer(producer.Config{}), "a")
		w.wantValues("a")
	})
}

func TestF6_BrokerOlderThan25IsRefused(t *testing.T) {
	fake.Run(t, fake.Config{Versions: kversion.V2_4_0()}, func(t *testing.T, c *fake.Cluster) {
		w := fakeWorld(t, c)
		_, err := producer.New(w.within(moment), w.cluster, producer.Config{})
		require.ErrorIs(w, err, protocol.ErrUnsupportedVersion)
		require.ErrorContains(w, err, "2.5")
	})
}

// lyingConn claims a size for the reply that it is armed for.
type lyingConn struct {
	net.Conn
	armed *atomic.Bool
	size  uint32
}

func (c lyingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n >= 4 && c.armed.Swap(false) {
		binary.BigEndian.PutUint32(p, c.size)
	}
	return n, err
}

func TestOversizedFrameIsRefusedAtOnce(t *testing.T) {
	for key, want := range map[kmsg.Key]string{kmsg.ApiVersions: "not a Kafka broker", kmsg.Metadata: "MaxResponseBytes"} {
		t.Run(key.Name(), func(t *testing.T) {
			onFake(t, 1, func(w *world) {
				var armed atomic.Bool
				dial := w.cluster.Dial
				w.cluster.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
					conn, err := dial(ctx, network, addr)
					return lyingConn{conn, &armed, math.MaxInt32}, err
				}
				w.net.Once(key, func(*faultnet.Call) { armed.Store(true) })
				began, before := time.Now(), memory().TotalAlloc
				_, err := producer.New(w.ctx, w.cluster, producer.Config{})
				require.ErrorContains(w, err, want)
				require.Zero(w, time.Since(began), "on the fake clock")
				require.Less(w, memory().TotalAlloc-before, uint64(64<<20), "bytes allocated for a frame of 2 GiB")
				synctest.Wait()
				require.Zero(w, w.net.Open())
			})
		})
	}
}
