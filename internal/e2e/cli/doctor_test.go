package cli

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/admin"
	"github.com/semel/semel/internal/e2e/kafka"
)

// verdicts runs doctor, and returns "verdict check subject" for each finding.
func verdicts(t *testing.T, c *kafka.Cluster, code int, args ...string) (all []string) {
	t.Helper()
	for _, f := range query[admin.Finding](t, c, code, append([]string{"doctor"}, args...)...) {
		assert.Equal(t, f.Verdict == admin.OK, f.Fix == "", f)
		all = append(all, fmt.Sprint(f.Verdict, " ", f.Check, " ", f.Subject))
	}
	return all
}

func TestDoctorFindsWhatIsUnfit(t *testing.T) {
	c := lax(t)
	group := kafka.Name(t)
	unclean, aging, lost := c.Topic(t, 1, "unclean.leader.election.enable=true"), c.Topic(t, 1, "retention.ms=3600000"), c.Topic(t, 1)
	for _, topic := range []string{unclean, aging, lost} {
		for range 3 {
			c.Write(t, &kgo.Record{Topic: topic, Timestamp: time.Now().Add(-40 * time.Minute)})
		}
		commit(t, c, group, topic, 1)
	}
	var cut kadm.Offsets
	cut.AddOffset(lost, 0, 2, -1)
	_, err := c.Admin().DeleteRecords(t.Context(), cut)
	require.NoError(t, err)

	assert.Subset(t, verdicts(t, c, 3, "--group", group), []string{
		"warning brokers cluster", "ok version broker 1", "ok transaction.version cluster", "warning verification broker 1", "ok timeout broker 1",
		"problem replication __transaction_state", "problem replication __consumer_offsets", "problem replication " + aging,
		"problem unclean election " + unclean, "ok unclean election " + aging,
		"ok retention " + unclean, "warning retention " + aging + "-0", "problem retention " + lost + "-0",
	})
	assert.Contains(t, verdicts(t, c, 3, "--topic", "mistyped"), "problem topic mistyped")
}

func TestDoctorCallsWhatItMayNotReadUnknown(t *testing.T) {
	c := lax(t)
	topic := c.Topic(t, 1)
	acl := kadm.NewACLs().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:ANONYMOUS").AllowHosts("*").Operations(kadm.OpDescribe)
	_, err := c.Admin().CreateACLs(t.Context(), acl)
	require.NoError(t, err)
	defer func() {
		_, err := c.Admin().DeleteACLs(t.Context(), acl)
		assert.NoError(t, err)
	}()
	require.Eventually(t, func() bool { return run(t, c, "", "txn", "find-hanging", "--topic", topic).code == 1 }, kafka.Patience, 10*time.Millisecond)

	found := verdicts(t, c, 3, "--topic", topic, "--group", kafka.Name(t))
	assert.Subset(t, found, []string{"unknown settings " + topic, "unknown retention " + topic, "unknown transactions these topics"})
	assert.NotContains(t, found, "ok unclean election "+topic)
}

// Kafka 2.5 cannot describe transactions. What it can do still works, and the rest says why not.
func TestTheOldestKafka(t *testing.T) {
	c := kafka.Start(t, kafka.Config{Version: kafka.V2_5})
	succeed(t, c, "topic", "create", "payments", "--partitions", "2")
	begin(t, c, "billing", "payments", "open")
	lag := query[admin.Lag](t, c, 0, "lag", "--topic", "payments", "--group", "new")[0]
	assert.Contains(t, lag.Unknown, "UNSUPPORTED_VERSION")
	assert.Equal(t, []int64{0, 1}, []int64{lag.LastStable, lag.HighWatermark})
	assert.Subset(t, verdicts(t, c, 3), []string{"warning version broker 1", "warning transaction.version cluster", "unknown transactions all visible topics"})
	fail(t, c, "Kafka 3.0", "txn", "list")

	succeed(t, c, "txn", "terminate", "--transactional-id", "billing", "--yes")
	c.AwaitStable(t, "payments")
	assert.Regexp(t, `(?s)@0\taborted.*@1\tabort-marker`, succeed(t, c, "consume", "--topic", "payments", "--show-transactions"))
	succeed(t, c, "topic", "delete", "payments", "--yes")
}
