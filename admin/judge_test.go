package admin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

func TestVerdictsThatATestClusterRarelyEarns(t *testing.T) {
	open := func(id string, hanging bool, age time.Duration) func(*doctor) {
		return func(d *doctor) { d.judgeTransaction(OpenTransaction{TransactionalID: id, Hanging: hanging}, age) }
	}
	timeout := func(ms string) func(*doctor) {
		return func(d *doctor) { d.judgeMaxTimeout("", settings{"transaction.max.timeout.ms": ms}) }
	}
	for name, c := range map[string]struct {
		judge func(*doctor)
		want  Verdict
	}{
		"open for long":                    {open("billing", false, 2*time.Minute), Warning},
		"disowned by its coordinator":      {open("billing", true, time.Second), Problem},
		"young, and perhaps only hidden":   {open("", true, time.Minute), Unknown},
		"older than any live transaction":  {open("", true, time.Hour), Problem},
		"a maximum timeout that is short":  {timeout("60000"), Warning},
		"a maximum timeout that is long":   {timeout("3600000"), Warning},
		"a maximum timeout that is hidden": {timeout(""), Unknown},
		"no replica to spare":              {func(d *doctor) { d.judgeReplication("", 3, 3, "fix") }, Warning},
		"one replica is enough for an ack": {func(d *doctor) { d.judgeReplication("", 3, 1, "fix") }, Problem},
		"too few in sync": {func(d *doctor) {
			d.judgeHealth(Topic{Partitions: []Partition{{Replicas: []int32{1, 2, 3}, ISR: []int32{1}}}}, 2)
		}, Problem},
		"an internal topic that cannot be made": {func(d *doctor) {
			d.brokerSettings = settings{"replicas": "3", "isr": "2"}
			d.judgeFutureLog(transactionLog, "replicas", "isr")
		}, Problem},
	} {
		var d doctor
		c.judge(&d)
		require.Len(t, d.findings, 1, name)
		assert.Equal(t, c.want, d.findings[0].Verdict, name)
		assert.NotEmpty(t, d.findings[0].Fix, name)
	}
}

// One partition that is worth waiting for must not hide another that never will answer.
func TestAFinalFailureOutranksAPassingOne(t *testing.T) {
	err := worst(map[semel.TopicPartition]error{
		{Topic: "a"}: protocol.ErrNotLeaderOrFollower, {Topic: "b"}: protocol.ErrTopicAuthorizationFailed, {Topic: "c"}: protocol.ErrLeaderNotAvailable,
	})
	assert.ErrorIs(t, err, protocol.ErrTopicAuthorizationFailed)
}
