package producer_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/bubble"
	"github.com/semel/semel/producer"
)

var errRefused = errors.New("connection refused")

func unreachable() semel.Cluster {
	return semel.Cluster{
		Brokers: []string{"kafka:9092"}, Logger: slog.New(slog.DiscardHandler),
		Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errRefused },
	}
}

func TestBadConfigNamesTheSetting(t *testing.T) {
	for want, config := range map[string]producer.Config{
		"Guarantee(9) is unknown":        {Guarantee: 9},
		"Guarantee(-1) is unknown":       {Guarantee: -1},
		"Compression 5 is unknown":       {Compression: 5},
		"CompressionLevel":               {Compression: producer.Gzip, CompressionLevel: 99},
		"Linger is negative":             {Linger: -1},
		"BatchBytes is negative":         {BatchBytes: -1},
		"BufferBytes is negative":        {BufferBytes: -1},
		"DeliveryTimeout is negative":    {DeliveryTimeout: -1},
		"BufferBytes is 32: it must":     {BufferBytes: 32},
		"BatchBytes (4096) is above":     {BatchBytes: 4096, BufferBytes: 2048},
		"the limit of 1073741824":        {BatchBytes: math.MaxInt32, BufferBytes: math.MaxInt32},
		"no time within DeliveryTimeout": {Linger: time.Hour},
	} {
		_, err := producer.New(t.Context(), unreachable(), config)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "producer.Config")
	}
}

func TestUnreachableClusterIsNamedWithTheCause(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		_, err := producer.New(t.Context(), unreachable(), producer.Config{})
		require.ErrorIs(t, err, errRefused)
		require.ErrorContains(t, err, "kafka:9092")
		require.ErrorContains(t, err, "Cluster.Brokers")
		require.True(t, semel.Retriable(err))
	})
}

func TestDeliveryOfAFailedSendReportsFailure(t *testing.T) {
	var none producer.Delivery
	_, err := none.Wait(t.Context())
	require.ErrorContains(t, err, "nothing was sent")
	var told error
	none.OnDone(func(_ producer.Receipt, err error) { told = err })
	require.Equal(t, err, told)
}

// The hashes are those of Utils.murmur2 in Kafka's Java client.
func TestH1_Murmur2IsJavas(t *testing.T) {
	for key, hash := range map[string]int32{
		"": 275646681, "21": -973932308, "abc": 479470107, "foobar": -790332482,
		"a-little-bit-long-string": -985981536, "a-little-bit-longer-string": -1486304829,
	} {
		partition, chosen := producer.Murmur2("t", []byte(key), math.MaxInt32)
		assert.True(t, chosen)
		assert.Equal(t, hash&math.MaxInt32, partition, key)
	}
	_, chosen := producer.Murmur2("t", nil, 3)
	assert.False(t, chosen)
}
