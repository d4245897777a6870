// Package fake runs a three-broker cluster in a synctest bubble, behind faultnet:
//
//	fake.EachProtocol(t, fake.Config{Topics: map[string]int32{"out": 2}}, func(t *testing.T, c *fake.Cluster) {
//		cluster, network := c.Connect()
//		network.Once(kmsg.EndTxn, faultnet.DropReply)
//		… // run a client on cluster, and close it
//		require.Equal(t, []string{"a"}, c.Values("out"))
//	})
//
// kfake keeps the logs, the metadata, the committed offsets and KIP-848 groups. The rest
// differs from Kafka in too many ways to patch, so the transaction coordinator, the leaders'
// checks of epochs and sequences, pending offsets and classic groups are modelled here on
// Kafka 4.4's, and compared with a real broker by this package's tests.
package fake

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/bubble"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/internal/e2e/faultnet"
)

const firstPort = 9092

// Config shapes a Cluster. The zero value is Kafka 4.4 on transaction protocol v2.
type Config struct {
	Topics   map[string]int32   // partition counts; partition p starts on broker p mod Brokers
	Brokers  int                // default 3
	Classic  bool               // transaction.version 1
	Versions *kversion.Versions // advertise an older broker, such as kversion.V3_9_0(); before 4.0 it is Classic

	// FirstEpoch is the epoch that a new producer is given: near 32767, it soon overflows.
	FirstEpoch int16
	// MarkerDelay gives the time from the end of a transaction to each of its markers.
	// Until the last, the coordinator answers CONCURRENT_TRANSACTIONS. Default 1 ms.
	MarkerDelay func() time.Duration
	// GroupSession and GroupHeartbeat are those of KIP-848 groups. Defaults 45 s and 5 s.
	GroupSession, GroupHeartbeat time.Duration

	Options []kfake.Opt // not those for TLS or SASL
}

// Cluster is a running cluster. Use kfake's methods to look at it and change it, but add
// faults to a Network: kfake does not see the requests that are answered here.
type Cluster struct {
	*kfake.Cluster
	t       testing.TB
	config  Config
	virtual kfake.VirtualNetwork
	addrs   []string
	closed  chan struct{}

	// mu makes each corrected request one step. It is never held while time must pass.
	mu            sync.Mutex
	networks      []*faultnet.Network
	direct        map[int32]net.Conn // to kfake, uncorrected
	versions      *kmsg.ApiVersionsResponse
	level         int16 // transaction.version
	featuresEpoch int64
	transactions  map[string]*transaction
	producers     map[producerKey]*producerState
	stored        map[int64]*storedProducer
	clerk         identity
	aborted       map[participant][]abortedRange
	groups        map[string]*classicGroup
	memberIDs     int
	returns       map[instance]int
}

// EachProtocol runs test in a bubble of its own for each transaction protocol.
func EachProtocol(t *testing.T, config Config, test func(*testing.T, *Cluster)) {
	t.Helper()
	for _, name := range []string{"v2", "classic"} {
		config.Classic = name == "classic"
		t.Run(name, func(t *testing.T) { Run(t, config, test) })
	}
}

// Run runs test in a bubble with a new cluster.
func Run(t *testing.T, config Config, test func(*testing.T, *Cluster)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) { test(t, Start(t, config)) })
}

// Start starts a cluster in the current bubble. It stops, with its Networks, when the test ends.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	config.Brokers = cmp.Or(config.Brokers, 3)
	config.GroupSession = cmp.Or(config.GroupSession, 45*time.Second)
	if config.MarkerDelay == nil {
		config.MarkerDelay = func() time.Duration { return time.Millisecond }
	}
	c := &Cluster{
		t: t, config: config, closed: make(chan struct{}), level: 2,
		direct:       make(map[int32]net.Conn),
		transactions: make(map[string]*transaction),
		producers:    make(map[producerKey]*producerState),
		stored:       make(map[int64]*storedProducer),
		aborted:      make(map[participant][]abortedRange),
		groups:       make(map[string]*classicGroup),
		returns:      make(map[instance]int),
	}
	if config.Classic || c.maxVersion(kmsg.EndTxn) < 5 {
		c.level = 1
	}
	var err error
	c.Cluster, err = kfake.NewCluster(c.options()...)
	require.NoError(t, err)
	t.Cleanup(c.stop)
	c.addrs = c.ListenAddrs()
	for topic, partitions := range config.Topics {
		require.NoError(t, c.CreateTopic(topic, partitions, nil))
		for p := range partitions {
			require.NoError(t, c.MoveTopicPartition(topic, p, p%int32(config.Brokers)))
		}
	}
	return c
}

func (c *Cluster) options() []kfake.Opt {
	ports := make([]int, c.config.Brokers)
	for i := range ports {
		ports[i] = firstPort + i
	}
	text := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	return append([]kfake.Opt{
		kfake.ListenFn(c.virtual.Listen), kfake.Ports(ports...),
		kfake.BrokerConfigs(map[string]string{
			"transaction.max.timeout.ms":           text(clerkTimeout),
			"group.consumer.session.timeout.ms":    text(c.config.GroupSession),
			"group.consumer.heartbeat.interval.ms": text(cmp.Or(c.config.GroupHeartbeat, 5*time.Second)),
		}),
	}, c.config.Options...)
}

func (c *Cluster) stop() {
	c.mu.Lock()
	close(c.closed)
	networks := c.networks
	c.mu.Unlock()
	for _, n := range networks {
		n.Close()
	}
	c.Close()
}

// Connect returns the settings for a client, with its logs discarded, and the new
// Network that it will dial through.
func (c *Cluster) Connect() (semel.Cluster, *faultnet.Network) {
	n := faultnet.New(c.virtual.DialContext, c.correct)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.networks = append(c.networks, n)
	return semel.Cluster{Brokers: slices.Clone(c.addrs), Dial: n.Dial, Logger: slog.New(slog.DiscardHandler)}, n
}

// Franz returns a franz-go client on a Network of its own, closed when the test ends.
func (c *Cluster) Franz(opts ...kgo.Opt) *kgo.Client {
	_, n := c.Connect()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.addrs...), kgo.Dialer(n.Dial))...)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// Addr returns the address of a broker, such as c.Addr(c.CoordinatorFor(group)).
func (c *Cluster) Addr(node int32) string {
	return net.JoinHostPort("localhost", strconv.Itoa(firstPort+int(node)))
}

// Settle waits until the markers of every ended transaction are written.
func (c *Cluster) Settle() {
	for c.anyTransaction((*transaction).preparing) {
		time.Sleep(time.Millisecond)
	}
}

// Busy reports whether any transaction is open or still being ended.
func (c *Cluster) Busy() bool {
	return c.anyTransaction(func(t *transaction) bool { return t.state == ongoing || t.preparing() })
}

func (c *Cluster) anyTransaction(is func(*transaction) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(c.transactions)), is)
}

// Logs settles, then reads topics and the offsets of groups for the checker.
func (c *Cluster) Logs(topics []string, groups ...string) check.Logs {
	c.t.Helper()
	c.Settle()
	c.mu.Lock()
	defer c.mu.Unlock()
	logs, err := check.ReadLogs(context.Background(), func(node int32) kmsg.Requestor { return reader{c, node} }, topics, groups)
	require.NoError(c.t, err)
	return logs
}

// Values settles, then returns what read_committed sees of a topic, partition by partition.
func (c *Cluster) Values(topic string) []string {
	c.t.Helper()
	var values []string
	logs := c.Logs([]string{topic})
	for p := range int32(len(logs.Partitions)) {
		for _, r := range logs.Partitions[semel.TopicPartition{Topic: topic, Partition: p}].Records {
			values = append(values, r.Value)
		}
	}
	return values
}

// MoveTopicPartition gives a partition a new leader.
func (c *Cluster) MoveTopicPartition(topic string, partition, node int32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Cluster.MoveTopicPartition(topic, partition, node)
}

// ShufflePartitionLeaders gives every partition a random leader.
func (c *Cluster) ShufflePartitionLeaders() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Cluster.ShufflePartitionLeaders()
}

// RehashCoordinators chooses every coordinator anew. Some may stay where they are.
func (c *Cluster) RehashCoordinators() {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := map[string]int32{}
	for id := range c.transactions {
		before[id] = c.CoordinatorFor(id)
	}
	c.Cluster.RehashCoordinators()
	for id, t := range c.transactions {
		if c.CoordinatorFor(id) != before[id] {
			t.lastEpoch = -1 // Kafka keeps it only in memory
		}
	}
}

// MoveCoordinator moves the coordinator of a group or transactional ID, and maybe others.
func (c *Cluster) MoveCoordinator(key string) {
	for was := c.CoordinatorFor(key); c.config.Brokers > 1 && c.CoordinatorFor(key) == was; {
		c.RehashCoordinators()
	}
}
