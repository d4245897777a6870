package cli

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/e2e/kafka"
)

func TestConsumeAtEachLevelAndWithStatuses(t *testing.T) {
	c := lax(t)
	topic, id := c.Topic(t, 1), kafka.Name(t)
	write(t, c, topic, "plain\x1b[2J\xff")
	require.NoError(t, begin(t, c, id, topic, "undone")(kgo.TryAbort))
	require.NoError(t, begin(t, c, id, topic, "done")(kgo.TryCommit))
	c.AwaitStable(t, topic)
	end := begin(t, c, id, topic, "open")
	defer func() { assert.NoError(t, end(kgo.TryAbort)) }()
	consume := func(args ...string) string {
		return succeed(t, c, append([]string{"consume", "--topic", topic}, args...)...)
	}

	assert.Equal(t, `plain\x1b[2J\xff`+"\ndone\n", consume())
	assert.Equal(t, "plain\x1b[2J\xff\n", consume("--raw", "-n", "1"))
	assert.Equal(t, "undone\ndone\nopen\n", consume("--isolation-level", "read_uncommitted", "--partition", "0", "--from", "1"))
	assert.Contains(t, consume("--json"), `"key":null,"value":null,"valueBase64":"cGxhaW4bWzJK/w=="`)

	log := strings.Fields(regexp.MustCompile(topic+`-0|producer=\S+`).ReplaceAllString(consume("--show-transactions"), ""))
	assert.Equal(t, `@0 plain plain\x1b[2J\xff @1 aborted undone @2 abort-marker @3 committed done @4 commit-marker @5 unstable open`, strings.Join(log, " "))
	assert.Regexp(t, `^\S+@5\tunstable[^\n]*\n$`, consume("--show-transactions", "--from", "newest"))
	fail(t, c, "the log ends at 6", "consume", "--topic", topic, "--show-transactions", "--partition", "0", "--from", "7")
	fail(t, c, "cannot be read from offset 999; the nearest", "consume", "--topic", topic, "--partition", "0", "--from", "999")
}

func TestAGroupCommitsJustWhatWasPrinted(t *testing.T) {
	c := lax(t)
	topic, group := c.Topic(t, 1), kafka.Name(t)
	write(t, c, topic, "a", "b", "c")
	assert.Equal(t, "a\nb\n", succeed(t, c, "consume", "--topic", topic, "--group", group, "-n", "2"))
	follower := kafka.StartProcess(t, command(c, "consume", "--topic", topic, "--group", group, "--follow"))
	write(t, c, topic, "d")
	follower.AwaitOutput(t, "c\nd\n")
	require.NoError(t, follower.Stop(t))
	assert.Equal(t, "c\nd\n", follower.Stdout())
	assert.Equal(t, map[int32]int64{0: 4}, c.CommittedOffsets(t, group, topic))
}

func TestProduce(t *testing.T) {
	c := lax(t)
	topic := c.Topic(t, 2)
	r := run(t, c, "k:a:b\n:\nk:last", "produce", "--topic", topic, "--partition", "1", "--key-separator", ":", "--header", "from=cli", "--compression", "zstd", "--json")
	require.Zero(t, r.code, r.log)
	assert.Contains(t, r.out, `"records":3`)
	records := c.Read(t, topic, kafka.Committed)
	assert.Equal(t, []string{"a:b", "", "last"}, kafka.Values(records))
	assert.Equal(t, []kgo.RecordHeader{{Key: "from", Value: []byte("cli")}}, records[0].Headers)
	assert.Equal(t, "k", string(records[0].Key))
	assert.NotNil(t, records[1].Value, "an empty line is no tombstone")
	assert.EqualValues(t, 1, records[0].Partition)
}

func TestATransactionIsWrittenWholeOrNotAtAll(t *testing.T) {
	c := lax(t)
	topic := c.Topic(t, 1)
	produce := []string{"produce", "--topic", topic, "--key-separator", ":", "--transactional-id", kafka.Name(t)}
	for input, cause := range map[string]string{"k:lost\nno key\n": "line 2", "k:lost\nk:" + strings.Repeat("x", 2<<20): "MESSAGE_TOO_LARGE"} {
		r := run(t, c, input, produce...)
		assert.Equal(t, 1, r.code)
		assert.Contains(t, r.log, cause)
	}

	cmd := command(c, produce...)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	interrupted := kafka.StartProcess(t, cmd)
	_, err = io.WriteString(stdin, "k:interrupted\n")
	require.NoError(t, err)
	kafka.Await(t, "the record", func(context.Context) error {
		if !strings.Contains(strings.Join(kafka.Values(c.Read(t, topic, kafka.Uncommitted)), " "), "interrupted") {
			return errors.New("not written yet")
		}
		return nil
	})
	require.ErrorContains(t, interrupted.Stop(t), "nothing was committed")

	require.Zero(t, run(t, c, "k:a\nk:b\n", produce...).code)
	assert.Equal(t, []string{"a", "b"}, kafka.Values(c.Read(t, topic, kafka.Committed)))
}
