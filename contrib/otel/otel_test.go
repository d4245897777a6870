package otel

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/semel/semel"
	"github.com/semel/semel/txn"
	"github.com/semel/semel/txn/txntest"
)

const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"

func traced(parent string) semel.Record {
	return semel.Record{Topic: "in", Headers: []semel.Header{{Key: "traceparent", Value: []byte(parent)}, {Key: "other"}}}
}

var sampled = traced("00-" + traceID + "-00f067aa0ba902b7-01")

func recording(t *testing.T) (*Telemetry, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	telemetry, err := New(Config{TracerProvider: sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))})
	require.NoError(t, err)
	return telemetry, spans
}

func TestForwardedHeadersGetOneNewContextAndTheInputIsUntouched(t *testing.T) {
	telemetry, spans := recording(t)
	before := slices.Clone(sampled.Headers)
	sent, err := txntest.New(telemetry.Handler("g", func(ctx context.Context, in semel.Record, out *txn.Output) error {
		assert.NoError(t, telemetry.Emit(ctx, out, semel.Message{Topic: "out", Headers: in.Headers}))
		assert.Equal(t, before, in.Headers)
		return nil
	})).Process(t.Context(), sampled)
	require.NoError(t, err)
	created := spans.Ended()[0].SpanContext().SpanID().String()
	assert.Equal(t, []semel.Header{{Key: "other"}, {Key: "traceparent", Value: []byte("00-" + traceID + "-" + created + "-01")}}, sent[0].Headers)
}

func TestABatchLinksToItsValidContexts(t *testing.T) {
	telemetry, spans := recording(t)
	handler := telemetry.BatchHandler("g", func(context.Context, []semel.Record, *txn.Output) error { return nil })
	require.NoError(t, handler(t.Context(), []semel.Record{traced("\xff nonsense"), sampled, {}}, nil))
	span := spans.Ended()[0]
	assert.False(t, span.Parent().IsValid())
	require.Len(t, span.Links(), 1)
	assert.Equal(t, traceID, span.Links()[0].SpanContext.TraceID().String())
	assert.Contains(t, span.Attributes(), attribute.Int("messaging.batch.message_count", 3))
}

func TestFailuresEndTheSpanAndPassThrough(t *testing.T) {
	telemetry, spans := recording(t)
	rejection := txn.Reject(assert.AnError)
	assert.Equal(t, rejection, telemetry.Process(t.Context(), "", sampled, func(context.Context) error { return rejection }))
	assert.PanicsWithValue(t, "boom", func() { _ = telemetry.Process(t.Context(), "", sampled, func(context.Context) error { panic("boom") }) })
	for i, errorType := range []string{"rejected", "_OTHER"} {
		assert.Equal(t, codes.Error, spans.Ended()[i].Status().Code)
		assert.Contains(t, spans.Ended()[i].Attributes(), attribute.String("error.type", errorType))
	}
}
