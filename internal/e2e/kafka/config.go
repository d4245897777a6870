package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The releases that semel is tested against.
const (
	V4_4 = "4.4.0" // its class path also has Kafka Streams
	V4_0 = "4.0.2"
	V3_9 = "3.9.2"
	V2_5 = "2.5.1" // runs with ZooKeeper
)

// Config describes a cluster. The zero value is one broker of the newest release.
type Config struct {
	Version string
	// Brokers is how many to start; their node IDs count from 1. With three, topics have three
	// replicas and min.insync.replicas is 2.
	Brokers int
	// TransactionVersion is the level of transaction.version, on 4.0 and later. Zero is the release's own.
	TransactionVersion int
	// Properties override the harness's broker settings.
	Properties map[string]string
	// Racks has one broker.rack for each broker.
	Racks []string
	// Listeners are opened beside PLAINTEXT, which the harness and the brokers themselves use.
	Listeners []Listener
	// JVMArgs are added to each broker's java command.
	JVMArgs []string
	// Benchmark gives the brokers the optimising compiler and Kafka's own timeouts. Otherwise they are
	// cheap to start and quick to notice failures.
	Benchmark bool
}

// Listener is a further port on every broker. Its settings go in [Config.Properties].
type Listener struct {
	Name     string // in upper case
	Protocol string // PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL
	// Advertised, if set, is the address that each broker tells clients to use, such as a proxy's.
	Advertised []string
}

const (
	plaintext          = "PLAINTEXT"
	controller         = "CONTROLLER"
	internalPartitions = 4
)

func (c Config) withDefaults() Config {
	c.Version = cmp.Or(c.Version, V4_4)
	c.Brokers = cmp.Or(c.Brokers, 1)
	return c
}

func (c Config) usesZooKeeper() bool { return c.Version < "3" }

func (c Config) replicas() int { return min(c.Brokers, 3) }

func (c Config) jvmArgs() []string {
	if c.Benchmark {
		return append([]string{"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"}, c.JVMArgs...)
	}
	return slices.Concat(frugalJVM, c.JVMArgs)
}

// shortTimeouts let tests ask for short sessions and see them, and transactions, expire promptly.
var shortTimeouts = map[string]string{
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",

	"group.min.session.timeout.ms":             "500",
	"group.consumer.min.heartbeat.interval.ms": "100",
	"group.consumer.heartbeat.interval.ms":     "300",
	"group.consumer.min.session.timeout.ms":    "1000",
	"group.consumer.session.timeout.ms":        "10000",
	"broker.heartbeat.interval.ms":             "500",
	"broker.session.timeout.ms":                "4000",
	"zookeeper.session.timeout.ms":             "6000",
	"replica.lag.time.max.ms":                  "10000",
	"replica.fetch.backoff.ms":                 "100",
	"log.cleaner.dedupe.buffer.size":           "4194304",
	"num.network.threads":                      "2",
	"num.io.threads":                           "4",
}

// properties returns the text of one broker's configuration file.
func (c *Cluster) properties(b *broker) string {
	replicas, minISR := strconv.Itoa(c.config.replicas()), strconv.Itoa(c.config.replicas()/2+1)
	p := map[string]string{
		"log.dirs":                                 filepath.Join(b.dir, "data"),
		"default.replication.factor":               replicas,
		"min.insync.replicas":                      minISR,
		"offsets.topic.replication.factor":         replicas,
		"offsets.topic.num.partitions":             strconv.Itoa(internalPartitions),
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            minISR,
		"transaction.state.log.num.partitions":     strconv.Itoa(internalPartitions),
		"group.initial.rebalance.delay.ms":         "0",
		"auto.create.topics.enable":                "false",
		"log.segment.delete.delay.ms":              "1000",
	}
	if !c.config.Benchmark {
		maps.Copy(p, shortTimeouts)
	}
	if c.config.Racks != nil {
		p["broker.rack"] = c.config.Racks[b.id-1]
	}
	c.addListeners(p, b)
	c.addQuorum(p, b)
	maps.Copy(p, c.config.Properties)

	var text strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	for _, key := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(&text, "%s=%s\n", key, escape.Replace(p[key]))
	}
	return text.String()
}

func (c Config) clientListeners() []Listener {
	return append([]Listener{{Name: plaintext, Protocol: plaintext}}, c.Listeners...)
}

func (c *Cluster) addListeners(p map[string]string, b *broker) {
	var bound, advertised, protocols []string
	for _, l := range c.config.clientListeners() {
		addr := b.addrs[l.Name]
		bound = append(bound, l.Name+"://"+addr)
		if l.Advertised != nil {
			addr = l.Advertised[b.id-1]
		}
		advertised = append(advertised, l.Name+"://"+addr)
		protocols = append(protocols, l.Name+":"+l.Protocol)
	}
	p["listeners"] = strings.Join(bound, ",")
	p["advertised.listeners"] = strings.Join(advertised, ",")
	p["listener.security.protocol.map"] = strings.Join(protocols, ",")
	p["inter.broker.listener.name"] = plaintext
}

func (c *Cluster) addQuorum(p map[string]string, b *broker) {
	if c.config.usesZooKeeper() {
		p["broker.id"] = fmt.Sprint(b.id)
		p["zookeeper.connect"] = c.zooKeeperAddr()
		p["zookeeper.connection.timeout.ms"] = fmt.Sprint(Patience.Milliseconds())
		return
	}
	var voters []string
	for _, voter := range c.brokers {
		voters = append(voters, fmt.Sprintf("%d@%s", voter.id, voter.addrs[controller]))
	}
	p["node.id"] = fmt.Sprint(b.id)
	p["process.roles"] = "broker,controller"
	p["controller.quorum.voters"] = strings.Join(voters, ",")
	p["controller.listener.names"] = controller
	p["listeners"] += "," + controller + "://" + b.addrs[controller]
	p["listener.security.protocol.map"] += "," + controller + ":" + plaintext
}
