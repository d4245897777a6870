package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// cluster is running brokers, as -serve describes them to other processes.
type cluster struct {
	Addrs, Secure []string
	Delayed       map[time.Duration][]string // by round trip
	PIDs          []int
	CA, ClassPath string

	admin *kadm.Client
	stop  func()
}

// use makes b.cluster one with so many brokers. Unless they are served, only one cluster is up at a time.
func (b *bench) use(brokers int) {
	if b.cluster != nil && len(b.cluster.Addrs) == brokers {
		return
	}
	if b.served != nil {
		require.Contains(b.t, b.served, brokers, "-serve started no cluster of %d brokers: widen its -run", brokers)
		b.connect(b.served[brokers])
		return
	}
	if b.cluster != nil {
		b.cluster.stop()
	}
	b.start(brokers)
}

func (b *bench) connect(c *cluster) {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs...), kgo.MetadataMinAge(10*ms), kgo.DisableClientMetrics())
	require.NoError(b.t, err)
	b.t.Cleanup(client.Close)
	c.admin, b.cluster, b.input = kadm.NewClient(client), c, nil
}

func (b *bench) start(brokers int) {
	log.Printf("starting and warming %d broker(s)", brokers)
	c := &cluster{Delayed: map[time.Duration][]string{}}
	config := kafka.Config{Brokers: brokers, Benchmark: true, Properties: map[string]string{
		"log.segment.delete.delay.ms": "100", "log.initial.task.delay.ms": "100", // so that no run pays for deleting another's topic
	}}
	if brokers == 1 {
		c.CA = addSecureListener(b.t, &config)
		for _, delay := range []time.Duration{2 * ms, 5 * ms, 50 * ms} {
			c.Delayed[delay] = []string{kafka.FreeAddr(b.t)}
			config.Listeners = append(config.Listeners, kafka.Listener{Name: delayedListener(delay), Protocol: "PLAINTEXT", Advertised: c.Delayed[delay]})
		}
	}
	started := kafka.Start(b.t, config)
	c.Addrs, c.Secure, c.ClassPath, c.stop = started.Addrs(), started.ListenerAddrs("SECURE"), started.ClassPath(), started.Close
	for node := range int32(brokers) {
		c.PIDs = append(c.PIDs, started.Broker(node+1).Pid())
	}
	for delay, addrs := range c.Delayed {
		startProxy(b.t, addrs[0], started.ListenerAddrs(delayedListener(delay))[0], delay)
	}
	altered, err := started.Admin().AlterUserSCRAMs(context.Background(), nil,
		[]kadm.UpsertSCRAM{{User: job.User, Password: job.Password, Mechanism: kadm.ScramSha256, Iterations: 4096}})
	require.NoError(b.t, err)
	require.NoError(b.t, altered.Error())
	b.connect(c)
	b.warm()
}

func delayedListener(delay time.Duration) string { return fmt.Sprint("DELAYED", delay.Milliseconds()) }

// addSecureListener adds TLS with SCRAM, and returns the certificate to trust.
func addSecureListener(t kafka.T, config *kafka.Config) string {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().AddDate(1, 0, 0), NotBefore: time.Now().Add(-time.Hour)}
	template.Subject.CommonName = "broker"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	config.Listeners = append(config.Listeners, kafka.Listener{Name: "SECURE", Protocol: "SASL_SSL"})
	for name, value := range map[string]string{
		"ssl.keystore.type": "PEM", "ssl.keystore.key": encode("PRIVATE KEY", key), "ssl.keystore.certificate.chain": encode("CERTIFICATE", certificate),
		"sasl.enabled.mechanisms": "SCRAM-SHA-256", "scram-sha-256.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
	} {
		config.Properties["listener.name.secure."+name] = value
	}
	return encode("CERTIFICATE", certificate)
}

// warm gives the brokers' compiler the twenty thousand or so transactions that it needs. Each row then
// warms its own paths with runs that are not counted.
func (b *bench) warm() {
	w := filled(workload{name: "warm-up", job: job.Job{Kind: job.Produce, PerTxn: 10, Members: 4, Goroutines: 4, Count: 250_000, Limit: 10 * time.Minute}})
	r := b.begin(w)
	defer r.end()
	_, err := r.run(cell{program: semel}, false)
	require.NoError(b.t, err)
}

// settle waits, within reason, for the brokers to finish what the last run left them.
func (b *bench) settle() {
	for range int(25 * min(b.scale, 1)) {
		before := job.CPUOf(b.cluster.PIDs)
		time.Sleep(40 * ms)
		if job.CPUOf(b.cluster.PIDs)-before <= 10*ms {
			return
		}
	}
}

func (b *bench) serve(workloads []workload, file string) {
	clusters := map[int]*cluster{}
	for _, w := range workloads {
		if clusters[w.brokers] == nil {
			b.start(w.brokers)
			clusters[w.brokers] = b.cluster
		}
	}
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	writeJSON(b.t, file, clusters)
	defer os.Remove(file)
	log.Printf("ready: use -brokers %s, and kill %d when done", file, os.Getpid())
	<-ctx.Done()
}

func (b *bench) attach(file string) { require.NoError(b.t, readJSON(file, &b.served)) }
