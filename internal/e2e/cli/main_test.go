// Package cli runs the semel command, and through it package admin, against real Kafka.
package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/e2e/kafka"
)

var binary string

func TestMain(m *testing.M) {
	cache, err := os.UserCacheDir()
	if err != nil {
		log.Fatal(err)
	}
	here, err := os.Getwd()
	if err != nil {
		log.Fatal(err)
	}
	// One place for each checkout: nothing piles up, and an unchanged command is not linked again.
	binary = filepath.Join(cache, "semel", fmt.Sprintf("command-%08x", crc32.ChecksumIEEE([]byte(here))))
	if out, err := exec.Command("go", "build", "-o", binary, "github.com/semel/semel/cmd/semel").CombinedOutput(); err != nil {
		log.Fatalf("building the command: %v\n%s", err, out)
	}
	kafka.Main(m, nil)
}

// lax is one broker that lets a transaction hang, and on which a test can deny itself access.
func lax(t *testing.T) *kafka.Cluster {
	return kafka.Shared(t, kafka.Config{Properties: map[string]string{
		"transaction.partition.verification.enable":   "false",
		"authorizer.class.name":                       "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found":              "true",
		"sasl.enabled.mechanisms":                     "PLAIN",
		"listener.name.secure.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_oncall="s3cret";`,
	}, Listeners: []kafka.Listener{{Name: "SECURE", Protocol: "SASL_PLAINTEXT"}}})
}

func command(c *kafka.Cluster, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "SEMEL_BROKERS="+c.Bootstrap(), "SEMEL_CONFIG=", "SEMEL_CONFIG_FORMAT=")
	return cmd
}

type result struct {
	out, log string
	code     int
}

func run(t *testing.T, c *kafka.Cluster, stdin string, args ...string) result {
	t.Helper()
	var out, log strings.Builder
	cmd := command(c, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &log
	err := cmd.Run()
	require.NotNil(t, cmd.ProcessState, err)
	return result{out.String(), log.String(), cmd.ProcessState.ExitCode()}
}

func succeed(t *testing.T, c *kafka.Cluster, args ...string) string {
	t.Helper()
	r := run(t, c, "", args...)
	require.Zero(t, r.code, r.log)
	return r.out
}

func fail(t *testing.T, c *kafka.Cluster, cause string, args ...string) {
	t.Helper()
	r := run(t, c, "", args...)
	require.Equal(t, 1, r.code, r.log)
	require.Contains(t, r.log, cause)
}

// query runs a command with --json, and requires the exit code.
func query[T any](t *testing.T, c *kafka.Cluster, code int, args ...string) (items []T) {
	t.Helper()
	r := run(t, c, "", append(args, "--json")...)
	require.Equal(t, code, r.code, "%s%s", r.out, r.log)
	require.NoError(t, json.Unmarshal([]byte(r.out), &items))
	return items
}

// javaTool runs kafka-transactions.sh, and returns the rows of its table.
func javaTool(t *testing.T, c *kafka.Cluster, args ...string) (rows [][]string) {
	t.Helper()
	out := c.RunJava(t, "", "org.apache.kafka.tools.TransactionsCommand", append([]string{"--bootstrap-server", c.Bootstrap()}, args...)...)
	for line := range strings.Lines(out) {
		rows = append(rows, strings.Fields(line))
	}
	return rows[1:]
}

// begin has franz-go write the values to partition 0, in a transaction that it leaves open.
func begin(t *testing.T, c *kafka.Cluster, id, topic string, values ...string) (end func(kgo.TransactionEndTry) error) {
	t.Helper()
	client := c.Client(t, kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, client.BeginTransaction())
	for _, value := range values {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
	return func(how kgo.TransactionEndTry) error { return client.EndTransaction(context.Background(), how) }
}

func write(t *testing.T, c *kafka.Cluster, topic string, values ...string) {
	t.Helper()
	for _, value := range values {
		c.Write(t, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
}
