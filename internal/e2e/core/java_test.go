package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// codecs is in the order of Kafka's codec numbers.
var codecs = []struct {
	name   string
	config producer.Config
}{
	{"none", producer.Config{}},
	{"gzip", producer.Config{Compression: producer.Gzip}},
	{"snappy", producer.Config{Compression: producer.Snappy}},
	{"lz4", producer.Config{Compression: producer.LZ4}},
	{"zstd", producer.Config{Compression: producer.Zstd}},
}

const (
	sampleKeys = 100
	keepOld    = "retention.ms=-1" // the samples' timestamps are in the past
)

// samples are one transaction of testdata/Writer.java. They have an empty key, a null value, a value that
// spans several blocks of any codec, falling timestamps, and null, empty and repeated headers.
func samples(topic, codec, phase string) []semel.Message {
	messages := make([]semel.Message, sampleKeys)
	for i := range messages {
		messages[i] = semel.Message{
			Topic: topic, Key: fmt.Append(nil, "kéy-", i), Value: fmt.Appendf(nil, "%s %s %d;", codec, phase, i),
			Time:    time.UnixMilli(1_700_000_000_000 - int64(i)),
			Headers: []semel.Header{{Key: "codec", Value: []byte(codec)}, {Key: "null"}, {Key: "codec", Value: []byte{}}},
		}
	}
	messages[0].Key, messages[1].Value, messages[2].Value = []byte{}, nil, slices.Repeat(messages[2].Value, 10_000)
	return messages
}

// writeSamples does what testdata/Writer.java does, and returns the committed messages.
func (s scene) writeSamples(t *testing.T, topic string) (committed []semel.Message) {
	for _, codec := range codecs {
		p := s.txnProducer(t, s.direct(), txn.Config{ID: kafka.Name(t), Producer: codec.config})
		for _, phase := range []string{"before", "aborted", "after"} {
			tx, err := p.Begin(s.ctx)
			require.NoError(t, err)
			messages := samples(topic, codec.name, phase)
			require.NoError(t, deliver(s.ctx, tx, messages...))
			if phase == "aborted" {
				require.NoError(t, tx.Abort(s.ctx))
			} else {
				require.NoError(t, tx.Commit(s.ctx))
				committed = append(committed, messages...)
			}
		}
	}
	return committed
}

// tool returns a console tool's class, which moved out of Scala in the given release.
func (s scene) tool(class, movedIn, newPackage string) string {
	if s.Version() < movedIn {
		return "kafka.tools." + class
	}
	return newPackage + "." + class
}

// Formats are tested against another implementation: Java and semel write the same transactions, in every
// codec, and each must read the other's, with every key on the partition that Java chose.
func TestJavaAndSemelReadEachOther(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		fromJava, fromSemel := s.Topic(t, 7, keepOld), s.Topic(t, 7, keepOld)
		var names []string
		for _, codec := range codecs {
			names = append(names, codec.name)
		}
		s.RunJava(t, "", "testdata/Writer.java", s.Bootstrap(), fromJava, fmt.Sprint(sampleKeys), strings.Join(names, ","))
		want := s.writeSamples(t, fromSemel)

		partitionOf := map[string]int32{}
		for _, r := range s.Read(t, fromSemel, kafka.Committed) {
			partitionOf[string(r.Key)] = r.Partition
			if len(r.Value) > 64<<10 { // a batch that would not shrink may be sent as it is
				assert.Equal(t, string(r.Headers[0].Value), names[r.Attrs.CompressionType()])
			}
		}
		slices.SortStableFunc(want, func(a, b semel.Message) int {
			return cmp.Compare(partitionOf[string(a.Key)], partitionOf[string(b.Key)])
		})
		got := s.readAll(t, fromJava, false)
		slices.SortStableFunc(got, func(a, b semel.Record) int { return cmp.Compare(a.Partition, b.Partition) })
		require.Equal(t, len(want), len(got))
		for i, r := range got {
			require.Equal(t, partitionOf[string(r.Key)], r.Partition, "the partition of key %q", r.Key)
			require.Equal(t, want[i], semel.Message{
				Topic: fromSemel, Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time.Local(),
			})
		}
		assert.Equal(t, len(want)*3/2, len(s.readAll(t, fromJava, true)))

		printed := s.RunJava(t, "", s.tool("ConsoleConsumer", "3.8", "org.apache.kafka.tools.consumer"),
			"--bootstrap-server", s.Bootstrap(), "--topic", fromSemel, "--from-beginning", "--isolation-level", "read_committed",
			"--max-messages", fmt.Sprint(len(want)), "--property", "print.key=true", "--property", "print.timestamp=true")
		var wantLines []string
		for _, m := range want {
			wantLines = append(wantLines, fmt.Sprintf("CreateTime:%d\t%s\t%s\n", m.Time.UnixMilli(), m.Key, cmp.Or(string(m.Value), "null")))
		}
		gotLines := slices.DeleteFunc(slices.Sorted(strings.Lines(printed)), func(line string) bool {
			return !strings.HasPrefix(line, "CreateTime:") // newer tools warn of older flags
		})
		slices.Sort(wantLines)
		assert.True(t, slices.Equal(wantLines, gotLines), "the console consumer printed:\n%.2000s", printed)
	})
}

// The console producer writes outside transactions. Its batches must come through in every codec, with
// another producer's aborted transactions between them.
func TestSemelReadsTheConsoleProducer(t *testing.T) {
	t.Parallel()
	s := newScene(t, kafka.Shared(t, clusters(full)[0]))
	topic := s.Topic(t, 1)
	p := s.txnProducer(t, s.direct(), txn.Config{ID: kafka.Name(t), Timeout: never})
	var want []string
	for _, codec := range codecs {
		lines := []string{codec.name, strings.Repeat(codec.name, 50_000)}
		want = append(want, lines...)
		tx := s.begin(t, p, topic, "aborted")
		s.RunJava(t, strings.Join(lines, "\n"), s.tool("ConsoleProducer", "4", "org.apache.kafka.tools"),
			"--bootstrap-server", s.Bootstrap(), "--topic", topic, "--compression-codec", codec.name)
		require.NoError(t, tx.Abort(s.ctx))
	}
	assert.True(t, slices.Equal(want, values(s.readAll(t, topic, false))))
}
