package sim

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

// trace keeps what happened, and puts it into words only if asked.
type trace struct {
	mu     sync.Mutex
	lines  []line
	counts map[string]int
}

type line struct {
	at   time.Time
	who  string
	text func() string
}

func (t *trace) add(who string, text func() string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, line{time.Now(), who, text})
}

// count tallies something across seeds, to show that the simulation reaches it.
func (t *trace) count(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *trace) note(who, text string) { t.add(who, func() string { return text }) }

func (t *trace) result(who, call string, err error) {
	t.add(who, func() string { return fmt.Sprintf("%s: %v", call, err) })
}

func (t *trace) request(who string, c *faultnet.Call, fault string) {
	if c.Key == kmsg.ApiVersions && fault == "" {
		return
	}
	req, addr := c.Request, c.Addr
	t.add(who, func() string {
		return fmt.Sprintf("  -> %s %s v%d %s%s", addr[len(addr)-4:], kmsg.NameForKey(req.Key()), req.GetVersion(), describe(reflect.ValueOf(req)), flagged(fault))
	})
}

func (t *trace) reply(who string, c *faultnet.Call, resp kmsg.Response, fault string) {
	if c.Key == kmsg.ApiVersions && fault == "" {
		return
	}
	key, addr := c.Key, c.Addr
	t.add(who, func() string {
		return fmt.Sprintf("  <- %s %s %s%s", addr[len(addr)-4:], key.Name(), describe(reflect.ValueOf(resp)), flagged(fault))
	})
}

func flagged(fault string) string {
	if fault == "" {
		return ""
	}
	return "  !! " + fault
}

// String gives the start and the end of a long trace.
func (t *trace) String() string {
	const head, tail = 1200, 300
	t.mu.Lock()
	defer t.mu.Unlock()
	var b strings.Builder
	for i, l := range t.lines {
		if i < head || i >= len(t.lines)-tail {
			fmt.Fprintf(&b, "%9.4f %-8s %s\n", l.at.Sub(t.lines[0].at).Seconds(), l.who, strings.ReplaceAll(l.text(), "\n", "; "))
		} else if i == head {
			fmt.Fprintf(&b, "… %d lines …\n", len(t.lines)-head-tail)
		}
	}
	return b.String()
}

// told are the fields of requests and replies that help to follow a run.
var told = strings.Fields(`Topics Topic Partitions Partition Groups Members Coordinators Assignment TransactionStates
	ErrorCode ProducerID ProducerEpoch Commit Records BaseOffset Offset FetchOffset RecordBatches HighWatermark LastStableOffset
	Timestamp EndOffset MemberID MemberEpoch Generation Leader NodeID CoordinatorKeys State MemberAssignment AbortedTransactions FirstOffset`)

func describe(v reflect.Value) string {
	var parts []string
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Invalid:
		return "none"
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, describe(v.Index(i)))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case reflect.Struct:
		for field, value := range v.Fields() {
			if slices.Contains(told, field.Name) && (!value.CanInt() || value.Int() != math.MaxInt64) && (!value.IsZero() || value.CanInt() && field.Name != "ErrorCode" || field.Name == "Commit") {
				parts = append(parts, describeField(field.Name, value))
			}
		}
		return strings.Join(parts, " ")
	default:
		return fmt.Sprint(v)
	}
}

func describeField(name string, v reflect.Value) string {
	switch name {
	case "ErrorCode":
		return kerr.TypedErrorForCode(int16(v.Int())).Message
	case "Records", "RecordBatches":
		return describeBatches(v.Bytes())
	case "ProducerID":
		return fmt.Sprint("pid=", v.Int()%1000)
	case "MemberID":
		return fmt.Sprintf("member=%.10s", describe(v))
	case "MemberAssignment":
		var assignment kmsg.ConsumerMemberAssignment
		_ = assignment.ReadFrom(v.Bytes())
		return describe(reflect.ValueOf(assignment))
	case "Topics", "Topic", "Partitions", "Groups":
		return describe(v)
	}
	return name + "=" + describe(v)
}

func describeBatches(data []byte) string {
	var first kmsg.RecordBatch
	if first.ReadFrom(data) != nil {
		return "-"
	}
	opts := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true}
	got, _ := kgo.ProcessFetchPartition(opts, &kmsg.FetchResponseTopicPartition{RecordBatches: data}, kgo.DefaultDecompressor(), nil)
	var values []string
	for _, r := range got.Records {
		if r.Attrs.IsControl() {
			r.Value = []byte([]string{"<abort>", "<commit>"}[r.Key[3]&1])
		}
		values = append(values, fmt.Sprintf("%.24s", r.Value))
	}
	return fmt.Sprintf("{pid=%d/%d seq=%d: %s}", first.ProducerID%1000, first.ProducerEpoch, first.FirstSequence, strings.Join(values, "|"))
}

// logHandler puts the client's own log into the trace.
type logHandler struct {
	trace *trace
	who   string
}

func (h logHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler       { return h }
func (h logHandler) WithGroup(string) slog.Handler            { return h }

func (h logHandler) Handle(_ context.Context, r slog.Record) error {
	r = r.Clone()
	h.trace.add(h.who, func() string {
		text := "log: " + r.Message
		for attr := range r.Attrs {
			text += " " + attr.String()
		}
		return text
	})
	return nil
}
