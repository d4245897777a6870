package otel

import (
	"context"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/semel/semel"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// Sender is a [producer.Producer] or a [txn.Tx].
type Sender interface {
	Send(context.Context, semel.Message) (producer.Delivery, error)
}

// Send sends msg with trace context in its headers. Its span ends when the broker has answered.
func (t *Telemetry) Send(ctx context.Context, to Sender, msg semel.Message) (producer.Delivery, error) {
	began := time.Now()
	ctx, span, attrs := t.produce(ctx, semconv.MessagingOperationTypeSend, &msg)
	done := func(receipt producer.Receipt, err error) {
		if err == nil {
			attrs = append(attrs, partitionID(receipt.Partition))
			span.SetAttributes(semconv.MessagingKafkaOffsetKey.Int64(receipt.Offset))
		}
		with := finish(span, attrs, err)
		t.sent.Inst().Add(ctx, 1, with)
		t.sending.Inst().Record(ctx, time.Since(began).Seconds(), with)
	}
	d, err := to.Send(ctx, msg)
	if err != nil {
		done(producer.Receipt{}, err)
		return d, err
	}
	d.OnDone(done)
	return d, nil
}

// Emit is out.Send with trace context in the headers. Its span is of the message's creation, as
// the Processor sends it later.
func (t *Telemetry) Emit(ctx context.Context, out *txn.Output, msg semel.Message) error {
	ctx, span, attrs := t.produce(ctx, semconv.MessagingOperationTypeCreate, &msg)
	err := out.Send(ctx, msg)
	finish(span, attrs, err)
	return err
}

func (t *Telemetry) produce(ctx context.Context, kind attribute.KeyValue, msg *semel.Message) (context.Context, trace.Span, []attribute.KeyValue) {
	attrs := operation(kind, msg.Topic)
	ctx, span := t.tracer.Start(ctx, kind.Value.AsString()+" "+msg.Topic, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attrs...))
	if msg.Value == nil {
		span.SetAttributes(semconv.MessagingKafkaMessageTombstone(true))
	}
	*msg = t.Inject(ctx, *msg)
	return ctx, span, attrs
}

// Inject returns msg with the trace context of ctx in its headers, in place of any that they
// had. It is for messages that are sent some other way, as through an outbox.
func (t *Telemetry) Inject(ctx context.Context, msg semel.Message) semel.Message {
	own := headers(slices.Clone(msg.Headers))
	t.propagator.Inject(ctx, &own)
	msg.Headers = own
	return msg
}

func partitionID(partition int32) attribute.KeyValue {
	return semconv.MessagingDestinationPartitionID(strconv.Itoa(int(partition)))
}

// headers is a propagation.TextMapCarrier.
type headers []semel.Header

// Get returns the last value, as Kafka's other clients do.
func (h *headers) Get(key string) string {
	for _, header := range slices.Backward(*h) {
		if header.Key == key {
			return string(header.Value)
		}
	}
	return ""
}

func (h *headers) Set(key, value string) {
	*h = append(slices.DeleteFunc(*h, func(old semel.Header) bool { return old.Key == key }), semel.Header{Key: key, Value: []byte(value)})
}

func (h *headers) Keys() []string {
	keys := make([]string, len(*h))
	for i, header := range *h {
		keys[i] = header.Key
	}
	return keys
}
