// Package otel traces and measures semel's clients by OpenTelemetry's messaging conventions.
//
// Trace context travels in record headers. To carry it through a Processor, wrap the handler
// with [Telemetry.Handler] and send its outputs with [Telemetry.Emit]. Keys and values are
// never recorded.
package otel

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/semconv/v1.43.0/messagingconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

const scope = "github.com/semel/semel/contrib/otel"

// Config says where telemetry goes. The zero value uses the global providers.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator defaults to W3C trace context and baggage, since the global one does nothing until it is set.
	Propagator propagation.TextMapPropagator
}

// Telemetry instruments any number of clients. It is safe for concurrent use.
type Telemetry struct {
	tracer     trace.Tracer
	meter      metric.Meter
	propagator propagation.TextMapPropagator

	sent         messagingconv.ClientSentMessages
	consumed     messagingconv.ClientConsumedMessages
	sending      messagingconv.ClientOperationDuration
	processing   messagingconv.ProcessDuration
	transactions metric.Float64Histogram
}

// New creates the instruments.
func New(config Config) (*Telemetry, error) {
	if config.TracerProvider == nil {
		config.TracerProvider = otel.GetTracerProvider()
	}
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	if config.Propagator == nil {
		config.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	t := &Telemetry{
		tracer:     config.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		meter:      config.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)),
		propagator: config.Propagator,
	}
	seconds := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	var errs [5]error
	t.sent, errs[0] = messagingconv.NewClientSentMessages(t.meter)
	t.consumed, errs[1] = messagingconv.NewClientConsumedMessages(t.meter)
	t.sending, errs[2] = messagingconv.NewClientOperationDuration(t.meter, seconds)
	t.processing, errs[3] = messagingconv.NewProcessDuration(t.meter, seconds)
	t.transactions, errs[4] = t.meter.Float64Histogram("semel.transaction.duration", seconds,
		metric.WithUnit("s"), metric.WithDescription("Duration of transactions, from their beginning to their outcome."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("otel: creating instruments: %w", err)
	}
	return t, nil
}

// OnEnd measures a finished transaction. Use it as the OnEnd of a txn.Config or txn.ProcessorConfig.
func (t *Telemetry) OnEnd(r txn.Result) {
	attrs := []attribute.KeyValue{kafka}
	if r.Err != nil {
		attrs = append(attrs, semconv.ErrorTypeKey.String(string(r.Cause)))
	}
	t.transactions.Record(context.Background(), r.Duration.Seconds(), metric.WithAttributes(attrs...))
}

var kafka = semconv.MessagingSystemKey.String("kafka")

// operation has the attributes that a span and its metrics share. kind also serves as the name.
func operation(kind attribute.KeyValue, topic string, more ...attribute.KeyValue) []attribute.KeyValue {
	return append([]attribute.KeyValue{
		kafka, kind, semconv.MessagingOperationName(kind.Value.AsString()), semconv.MessagingDestinationName(topic),
	}, more...)
}

// finish ends a span, and returns the attributes for its metrics.
func finish(span trace.Span, attrs []attribute.KeyValue, err error) metric.MeasurementOption {
	if err != nil {
		attrs = append(attrs, errorType(err))
		span.SetStatus(codes.Error, err.Error())
	}
	span.SetAttributes(attrs...)
	span.End()
	return metric.WithAttributes(attrs...)
}

// errorType has few values, as a metric needs.
func errorType(err error) attribute.KeyValue {
	if txn.Rejected(err) {
		return semconv.ErrorTypeKey.String("rejected")
	}
	if code, ok := errors.AsType[protocol.Error](err); ok {
		return semconv.ErrorTypeKey.String(code.Name())
	}
	return semconv.ErrorTypeOther
}
