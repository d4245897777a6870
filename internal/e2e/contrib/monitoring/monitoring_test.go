// Package monitoring_test checks contrib/prometheus and contrib/otel against what happens on a real broker.
package monitoring_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	semelotel "github.com/semel/semel/contrib/otel"
	semelprom "github.com/semel/semel/contrib/prometheus"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func awaitLines(t *testing.T, text func() string, lines ...string) {
	kafka.Await(t, "metrics", func(context.Context) error {
		got := text()
		for _, line := range lines {
			if !strings.Contains(got, line+"\n") {
				return fmt.Errorf("%s is not in\n%s", line, got)
			}
		}
		return nil
	})
}

// An open transaction on its input holds a Processor back, and its abort lets it go on.
func TestPrometheusShowsAStuckStableOffset(t *testing.T) {
	t.Parallel()
	c, ctx := kafka.Shared(t, kafka.Config{}), t.Context()
	cluster, input, output := semel.Cluster{Brokers: c.Addrs()}, c.Topic(t, 1), c.Topic(t, 1)
	writer := must(txn.NewProducer(ctx, cluster, txn.Config{ID: output}))
	defer writer.Close(ctx)
	c.Write(t, &kgo.Record{Topic: input})
	tx := must(writer.Begin(ctx))
	must(must(tx.Send(ctx, semel.Message{Topic: input})).Wait(ctx))
	c.Write(t, &kgo.Record{Topic: input}, &kgo.Record{Topic: input})

	proc := must(txn.NewProcessor(cluster, txn.ProcessorConfig{ID: input, Group: input, Topics: []string{input}},
		func(ctx context.Context, _ semel.Record, out *txn.Output) error {
			return out.Send(ctx, semel.Message{Topic: output})
		}))
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(semelprom.Processor("copy", proc), semelprom.Transactions("writer", writer))
	scrape := func() string {
		var text strings.Builder
		for _, family := range must(registry.Gather()) {
			must(expfmt.MetricFamilyToText(&text, family))
		}
		return text.String()
	}
	stopped := make(chan error)
	go func() { stopped <- proc.Run(ctx) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })

	partition := fmt.Sprintf(`{client="copy",partition="0",topic=%q}`, input)
	awaitLines(t, scrape, `semel_processor_processed_records_total{client="copy"} 1`, "semel_consumer_paused"+partition+" 0",
		"semel_consumer_last_stable_offset"+partition+" 1", "semel_consumer_unstable_offsets"+partition+" 3")
	assert.NotContains(t, scrape(), `semel_transaction_open_seconds{client="writer"} 0`+"\n")

	require.NoError(t, tx.Abort(ctx))
	awaitLines(t, scrape, `semel_processor_processed_records_total{client="copy"} 3`, `semel_producer_records_total{client="copy"} 3`,
		`semel_transaction_aborts_total{cause="requested",client="writer"} 1`, `semel_transaction_open_seconds{client="writer"} 0`,
		"semel_consumer_unstable_offsets"+partition+" 0", "semel_consumer_lag"+partition+" 0")
}

func TestOneTraceRunsFromProducerThroughProcessorToConsumer(t *testing.T) {
	t.Parallel()
	c, ctx := kafka.Shared(t, kafka.Config{}), t.Context()
	cluster, input, output := semel.Cluster{Brokers: c.Addrs()}, c.Topic(t, 1, "max.message.bytes=1000"), c.Topic(t, 1)
	spans, metrics := tracetest.NewSpanRecorder(), metric.NewManualReader()
	telemetry := must(semelotel.New(semelotel.Config{
		TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans)),
		MeterProvider:  metric.NewMeterProvider(metric.WithReader(metrics)),
	}))

	p := must(producer.New(ctx, cluster, producer.Config{}))
	defer p.Close(ctx)
	must(telemetry.Send(ctx, p, semel.Message{Topic: input, Value: []byte("hello")}))
	require.NoError(t, p.Flush(ctx))

	config := txn.ProcessorConfig{ID: input, Group: "copy", Topics: []string{input}, OnEnd: telemetry.OnEnd, Consumer: consumer.Config{StopAtEnd: true}}
	require.NoError(t, must(txn.NewProcessor(cluster, config, telemetry.Handler(config.Group, func(ctx context.Context, in semel.Record, out *txn.Output) error {
		return telemetry.Emit(ctx, out, semel.Message{Topic: output, Value: in.Value})
	}))).Run(ctx))

	c.AwaitStable(t, output)
	reader := must(consumer.New(ctx, cluster, consumer.Config{Topics: []string{output}}))
	defer reader.Close(ctx)
	must(telemetry.ObserveLag("reader", reader.Stats))
	for r := range must(reader.Poll(ctx)).All() {
		require.NoError(t, telemetry.Process(ctx, "reader", r, func(context.Context) error { return nil }))
	}

	ended := spans.Ended()
	require.Len(t, ended, 4)
	chain := []trace.ReadOnlySpan{ended[0], ended[2], ended[1], ended[3]} // a handler's span outlasts its output's
	for i, want := range []string{"producer send " + input, "consumer process " + input, "producer create " + output, "consumer process " + output} {
		assert.Equal(t, want, chain[i].SpanKind().String()+" "+chain[i].Name())
		if i > 0 {
			assert.Equal(t, chain[i-1].SpanContext().SpanID(), chain[i].Parent().SpanID())
		}
	}
	assert.Subset(t, chain[1].Attributes(), []attribute.KeyValue{
		attribute.String("messaging.system", "kafka"), attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.operation.name", "process"), attribute.String("messaging.destination.name", input),
		attribute.String("messaging.destination.partition.id", "0"), attribute.String("messaging.consumer.group.name", "copy"),
		attribute.Int("messaging.kafka.offset", 0),
	})
	assert.Contains(t, string(c.Read(t, output, kafka.Committed)[0].Headers[0].Value), chain[0].SpanContext().TraceID().String())

	must(telemetry.Send(ctx, p, semel.Message{Topic: input, Value: make([]byte, 2000)}))
	require.Error(t, p.Flush(ctx))
	awaitLines(t, func() string { return totals(t, metrics) },
		"messaging.client.sent.messages  1", "messaging.client.sent.messages MESSAGE_TOO_LARGE 1", "messaging.client.operation.duration  1",
		"messaging.client.consumed.messages  1", "messaging.process.duration  1", "semel.transaction.duration  1",
		"semel.consumer.lag  0", "semel.consumer.unstable_offsets  0")
}

// totals has a line for each series: its name, its error.type, and its value or count.
func totals(t *testing.T, reader metric.Reader) string {
	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &all))
	var text strings.Builder
	for _, m := range all.ScopeMetrics[0].Metrics {
		line := func(attrs attribute.Set, value int64) {
			errorType, _ := attrs.Value("error.type")
			fmt.Fprintln(&text, m.Name, errorType.AsString(), value)
		}
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				line(p.Attributes, int64(p.Count))
			}
		}
		for _, p := range points {
			line(p.Attributes, p.Value)
		}
	}
	return text.String()
}
