package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Cluster is a running Kafka cluster. Its methods may be called concurrently.
type Cluster struct {
	config  Config
	jars    string
	dir     string
	brokers []*broker
	client  *kgo.Client

	mu   sync.Mutex // guards undo and each broker's process
	undo []func()
}

type broker struct {
	id      int32
	dir     string
	addrs   map[string]string // by listener name
	process *Process
	booting atomic.Bool // it may take a connection, and answer only much later
}

func (b *broker) configFile() string { return filepath.Join(b.dir, "server.properties") }

// Start starts a cluster that lasts until t ends. When it returns, every coordinator is serving.
func Start(t T, config Config) *Cluster {
	t.Helper()
	c, err := start(config.withDefaults())
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func start(config Config) (*Cluster, error) {
	c := &Cluster{config: config}
	for _, step := range []func() error{c.layOut, c.prepareQuorum, c.launchAll, c.awaitFirstStart} {
		if err := step(); err != nil {
			c.Close()
			return nil, fmt.Errorf("starting Kafka %s: %w", config.Version, err)
		}
	}
	return c, nil
}

// Close kills the brokers and removes their data.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, undo := range slices.Backward(c.undo) {
		undo()
	}
	c.undo = nil
}

// layOut gives each broker its ports, directory and configuration file.
func (c *Cluster) layOut() (err error) {
	if c.jars, err = release(c.config.Version); err != nil {
		return err
	}
	dir, remove, err := makeTempDir()
	if err != nil {
		return err
	}
	c.dir, c.undo = dir, append(c.undo, remove)
	for id := 1; id <= c.config.Brokers; id++ {
		b := &broker{id: int32(id), dir: filepath.Join(dir, fmt.Sprint(id)), addrs: map[string]string{}}
		for _, l := range append(c.config.clientListeners(), Listener{Name: controller}) {
			addr, hold, err := reserveAddr()
			if err != nil {
				return err
			}
			b.addrs[l.Name], c.undo = addr, append(c.undo, func() { _ = hold.Close() })
		}
		c.brokers = append(c.brokers, b)
	}
	return c.eachBroker(func(b *broker) error {
		return errors.Join(os.Mkdir(b.dir, 0o755), os.WriteFile(b.configFile(), []byte(c.properties(b)), 0o644))
	})
}

func (c *Cluster) eachBroker(do func(*broker) error) error {
	errs := make([]error, len(c.brokers))
	var all sync.WaitGroup
	for i, b := range c.brokers {
		all.Go(func() { errs[i] = do(b) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// prepareQuorum starts ZooKeeper, or formats the storage of a cluster that needs none.
func (c *Cluster) prepareQuorum() error {
	if c.config.usesZooKeeper() {
		return c.startZooKeeper()
	}
	return c.eachBroker(func(b *broker) error {
		args := []string{"format", "--cluster-id", "q1Sh-9_ISia_zwGINzRvyQ", "--config", b.configFile()}
		if level := c.config.TransactionVersion; level != 0 {
			args = append(args, "--feature", fmt.Sprintf("%s=%d", transactionVersion, level))
		}
		if out, err := c.java(frugalJVM, "kafka.tools.StorageTool", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("formatting storage: %w\n%s", err, out)
		}
		return nil
	})
}

// zooKeeperAddr is the port that would otherwise be the first controller's.
func (c *Cluster) zooKeeperAddr() string { return c.brokers[0].addrs[controller] }

func (c *Cluster) startZooKeeper() error {
	host, port, _ := net.SplitHostPort(c.zooKeeperAddr())
	file := filepath.Join(c.dir, "zookeeper.properties")
	settings := fmt.Sprintf("dataDir=%s\nclientPortAddress=%s\nclientPort=%s\nadmin.enableServer=false\nforceSync=no\n",
		filepath.Join(c.dir, "zookeeper"), host, port)
	if err := os.WriteFile(file, []byte(settings), 0o644); err != nil {
		return err
	}
	p, err := spawn(c.java(frugalJVM, "org.apache.zookeeper.server.ZooKeeperServerMain", file), c.dir)
	if err == nil {
		c.undo = append(c.undo, p.Kill)
	}
	return err
}

func (c *Cluster) launchAll() (err error) {
	if c.client, err = kgo.NewClient(c.clientOptions()...); err != nil {
		return err
	}
	c.undo = append(c.undo, c.client.Close)
	return c.eachBroker(c.launch)
}

func (c *Cluster) launch(b *broker) error {
	jvmArgs := append([]string{"-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS"}, c.config.jvmArgs()...)
	p, err := spawn(c.java(jvmArgs, "kafka.Kafka", b.configFile()), b.dir)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b.process, c.undo = p, append(c.undo, p.Kill)
	return nil
}

// Version returns the Kafka release.
func (c *Cluster) Version() string { return c.config.Version }

// Addrs returns the brokers' plaintext addresses, in order of node ID.
func (c *Cluster) Addrs() []string { return c.ListenerAddrs(plaintext) }

// Bootstrap returns Addrs joined by commas.
func (c *Cluster) Bootstrap() string { return strings.Join(c.Addrs(), ",") }

// ListenerAddrs returns where the brokers have bound one of [Config.Listeners], in order of node ID.
func (c *Cluster) ListenerAddrs(name string) []string {
	var addrs []string
	for _, b := range c.brokers {
		addrs = append(addrs, b.addrs[name])
	}
	return addrs
}

// Addr returns one broker's plaintext address.
func (c *Cluster) Addr(node int32) string { return c.brokers[node-1].addrs[plaintext] }

// DataDir returns one broker's log directory.
func (c *Cluster) DataDir(node int32) string { return filepath.Join(c.brokers[node-1].dir, "data") }

// Broker returns a broker's process, to kill, stop or freeze. Its Stderr is the broker's log.
func (c *Cluster) Broker(node int32) *Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.brokers[node-1].process
}

// Kill ends a broker with SIGKILL.
func (c *Cluster) Kill(node int32) { c.Broker(node).Kill() }

// Stop shuts a broker down in good order.
func (c *Cluster) Stop(t T, node int32) {
	t.Helper()
	_ = c.Broker(node).Stop(t) // a JVM ended by SIGTERM always exits with 143
}

// Restart starts the given brokers again, after killing those that still run, and waits until they serve.
func (c *Cluster) Restart(t T, nodes ...int32) {
	t.Helper()
	for _, node := range nodes {
		c.Kill(node)
		c.brokers[node-1].booting.Store(true)
		defer c.brokers[node-1].booting.Store(false)
		require.NoError(t, c.launch(c.brokers[node-1]))
	}
	require.NoError(t, c.whileAlive(c.brokersServe))
}

// Admin returns a franz-go admin client that lasts as long as the cluster.
func (c *Cluster) Admin() *kadm.Client { return kadm.NewClient(c.client) }

// Client returns a new franz-go client that lasts until t ends.
func (c *Cluster) Client(t T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(c.clientOptions(), options...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// AddSCRAMUser makes a user for both SCRAM mechanisms, and waits until every broker knows it.
func (c *Cluster) AddSCRAMUser(t T, user, password string) {
	t.Helper()
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		Await(t, "user "+user, func(ctx context.Context) error {
			results, err := c.Admin().AlterUserSCRAMs(ctx, nil,
				[]kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: password}})
			return errors.Join(err, results.Error())
		})
	}
	c.Topic(t, 1) // metadata is applied in order, so a broker that has the topic has the user
}

// running returns the IDs of the brokers whose processes have not ended.
func (c *Cluster) running() []int32 {
	var nodes []int32
	for _, b := range c.brokers {
		if c.Broker(b.id).Running() {
			nodes = append(nodes, b.id)
		}
	}
	return nodes
}

// informant returns a broker to ask about the cluster.
func (c *Cluster) informant() int32 {
	running := c.running()
	return running[max(0, slices.IndexFunc(running, func(node int32) bool { return !c.brokers[node-1].booting.Load() }))]
}

// whileAlive retries check, but gives up at once, with its log, if a broker ends meanwhile.
func (c *Cluster) whileAlive(check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	for _, node := range c.running() {
		go func() {
			select {
			case <-c.Broker(node).Exited():
				cancel(fmt.Errorf("broker %d ended: %w", node, c.Broker(node).failure()))
			case <-ctx.Done():
			}
		}()
	}
	return retry(ctx, check)
}
