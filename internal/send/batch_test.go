package send

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

func drawMessage(t *rapid.T) semel.Message {
	bytes := rapid.OneOf(rapid.Just([]byte(nil)), rapid.SliceOfN(rapid.ByteRange('a', 'b'), 0, 200))
	msg := semel.Message{Key: bytes.Draw(t, "key"), Value: bytes.Draw(t, "value"), Time: time.UnixMilli(rapid.Int64Range(0, 1<<50).Draw(t, "time"))}
	for range rapid.IntRange(0, 2).Draw(t, "headers") {
		msg.Headers = append(msg.Headers, semel.Header{Key: rapid.String().Draw(t, "name"), Value: bytes.Draw(t, "header")})
	}
	return msg
}

func TestSplitKeepsEveryRecordAndItsNumber(t *testing.T) {
	client := offlineClient(t)
	rapid.Check(t, func(t *rapid.T) {
		codec := protocol.Compression(rapid.IntRange(0, int(protocol.Zstd)).Draw(t, "codec"))
		r := newRig(t, client, Config{Compression: codec}, Options{})
		sent := rapid.SliceOfN(rapid.Custom(drawMessage), 1, 40).Draw(t, "messages")
		var deliveries []Delivery
		for _, msg := range sent {
			deliveries = append(deliveries, r.send(msg))
		}
		limit := rapid.IntRange(1, 2000).Draw(t, "limit")
		var stored []semel.Message
		for b := r.take(); b != nil; b = r.take() {
			if len(b.bytes) > limit && b.count > 1 {
				r.answer(b, protocol.ErrMessageTooLarge, -1)
				continue
			}
			header, messages := decode(t, b.bytes)
			require.EqualValues(t, len(stored), header.BaseSequence)
			r.answer(b, 0, int64(len(stored)))
			stored = append(stored, messages...)
		}
		require.Equal(t, sent, stored)
		for i, d := range deliveries {
			receipt, err := d.Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, Receipt{Topic: "out", Offset: int64(i), Time: sent[i].Time}, receipt)
		}
		require.Zero(t, r.Stats().BufferedBytes)
	})
}

func TestBatchRecordsEndsTheLinger(t *testing.T) {
	r := newRig(t, offlineClient(t), Config{Linger: time.Minute}, Options{BatchRecords: 3})
	r.send(semel.Message{})
	r.send(semel.Message{})
	require.Nil(t, r.take())
	r.send(semel.Message{})
	r.send(semel.Message{})
	require.EqualValues(t, 3, r.take().count)
}

func TestRefusedConnectionFailsRecordsUnlessItIsToBeOutlasted(t *testing.T) {
	for _, outlast := range []bool{false, true} {
		r := newRig(t, offlineClient(t), Config{}, Options{OutlastRefusals: outlast})
		r.life = t.Context()
		d := r.send(semel.Message{})
		r.sink.unreachable(protocol.ErrSASLAuthenticationFailed)
		require.Equal(t, outlast, d.Err() == nil)
	}
}

func TestSendAllocatesPerBatchAndNotPerRecord(t *testing.T) {
	const records = 2000
	client, value := offlineClient(t), make([]byte, 100)
	for name, msg := range map[string]semel.Message{
		"keyless": {Topic: "out", Value: value},
		"keyed":   {Topic: "out", Key: value[:8], Value: value, Headers: []semel.Header{{Key: "h", Value: value[:8]}}},
		"pinned":  {Topic: "out", Value: value, Partition: semel.At(0), Time: time.Now()},
	} {
		r := newRig(t, client, Config{}, Options{})
		perBatch := testing.AllocsPerRun(20, func() {
			for range records {
				if _, err := r.Round().Send(context.Background(), &msg); err != nil {
					t.Fatal(err)
				}
			}
			r.answer(r.take(), 0, 0)
		})
		require.EqualValues(t, 21*records, r.Stats().Records)
		require.LessOrEqual(t, perBatch, 8.0, name)
	}
}
