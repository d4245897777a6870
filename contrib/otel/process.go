package otel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/txn"
)

// Handler runs each call of handler in a span that continues its record's trace. A record
// that is handled again, as after a rebalance, gets another span.
func (t *Telemetry) Handler(group string, handler txn.Handler) txn.Handler {
	return func(ctx context.Context, in semel.Record, out *txn.Output) error {
		return t.Process(ctx, group, in, func(ctx context.Context) error { return handler(ctx, in, out) })
	}
}

// Process is Handler for a record from a plain consumer. The group may be empty.
func (t *Telemetry) Process(ctx context.Context, group string, r semel.Record, work func(context.Context) error) error {
	return t.process(t.Extract(ctx, r), group, []semel.Record{r}, semconv.MessagingKafkaOffsetKey.Int64(r.Offset), work)
}

// BatchHandler runs each call of handler in a span that links to its records' traces. To have
// an output continue the trace of one record, emit it with the context from [Telemetry.Extract].
func (t *Telemetry) BatchHandler(group string, handler txn.BatchHandler) txn.BatchHandler {
	return func(ctx context.Context, in []semel.Record, out *txn.Output) error {
		if len(in) == 0 {
			return handler(ctx, in, out)
		}
		return t.process(ctx, group, in, semconv.MessagingBatchMessageCount(len(in)),
			func(ctx context.Context) error { return handler(ctx, in, out) })
	}
}

// Extract returns ctx with the trace context in r's headers, if they have a valid one.
func (t *Telemetry) Extract(ctx context.Context, r semel.Record) context.Context {
	return t.propagator.Extract(ctx, (*headers)(&r.Headers))
}

var errPanic = errors.New("panic")

func (t *Telemetry) process(ctx context.Context, group string, records []semel.Record, detail attribute.KeyValue, work func(context.Context) error) (err error) {
	began, first := time.Now(), records[0]
	attrs := operation(semconv.MessagingOperationTypeProcess, first.Topic, partitionID(first.Partition))
	if group != "" {
		attrs = append(attrs, semconv.MessagingConsumerGroupName(group))
	}
	var links []trace.Link
	for _, r := range records {
		if link := trace.LinkFromContext(t.Extract(context.Background(), r)); link.SpanContext.IsValid() {
			links = append(links, link)
		}
	}
	t.consumed.Inst().Add(ctx, int64(len(records)), metric.WithAttributes(attrs...))
	ctx, span := t.tracer.Start(ctx, "process "+first.Topic, trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithLinks(links...), trace.WithAttributes(attrs...), trace.WithAttributes(detail))
	err = errPanic // unless work returns
	defer func() { t.processing.Inst().Record(ctx, time.Since(began).Seconds(), finish(span, attrs, err)) }()
	return work(ctx)
}

// ObserveLag reports, for each assigned partition, the gauges semel.consumer.lag and
// semel.consumer.unstable_offsets, which is what open transactions hold back.
func (t *Telemetry) ObserveLag(group string, stats func() consumer.Stats) (metric.Registration, error) {
	lag, lagErr := t.meter.Int64ObservableGauge("semel.consumer.lag", metric.WithUnit("{offset}"),
		metric.WithDescription("Offsets from the position to the end that may be read."))
	unstable, unstableErr := t.meter.Int64ObservableGauge("semel.consumer.unstable_offsets", metric.WithUnit("{offset}"),
		metric.WithDescription("Offsets that open transactions hold back."))
	if err := errors.Join(lagErr, unstableErr); err != nil {
		return nil, err
	}
	return t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, p := range stats().Partitions {
			if p.Lag >= 0 && p.Unstable >= 0 { // or else they are unknown
				with := metric.WithAttributes(kafka, semconv.MessagingConsumerGroupName(group), semconv.MessagingDestinationName(p.Topic), partitionID(p.Partition))
				o.ObserveInt64(lag, p.Lag, with)
				o.ObserveInt64(unstable, p.Unstable, with)
			}
		}
		return nil
	}, lag, unstable)
}
