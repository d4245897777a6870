package sim

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/producer"
)

// producerConfig makes batches small, so that several are in flight.
func (p *process) producerConfig() producer.Config {
	d := p.dice
	config := producer.Config{
		BatchBytes: pick(d, 0, 100, 160), BufferBytes: pick(d, 0, 0, 8<<10), Linger: pick(d, 0, 0, 2*time.Millisecond),
		Compression: pick(d, producer.NoCompression, producer.NoCompression, producer.Snappy),
	}
	if p.storm.harsh {
		config.DeliveryTimeout = pick(d, 0, 300*time.Millisecond, 2*time.Second)
	}
	return config
}

type sendFunc = func(context.Context, semel.Message) (producer.Delivery, error)

// writer sends numbered records from one goroutine, and keeps their history.
type writer struct {
	*process
	name string
	dice dice
	sent int

	mu     sync.Mutex
	doubts map[string]uint32 // records given up as unknown, with the number of InitProducerId requests before each
}

func (w *writer) doubt(id string, asked uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.doubts[id] = asked
}

// markAdrift excuses the order of the records in doubt whose idempotent producer went on to a new ID.
func (w *writer) markAdrift() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, asked := range w.doubts {
		if w.requests[kmsg.InitProducerID].Load() > asked {
			w.history.Adrift(id)
		}
	}
}

func (p *process) writer(n int) *writer {
	name := fmt.Sprintf("%s%c", p.name, 'a'+n)
	return &writer{process: p, name: name, dice: p.diceFor(name, 0), doubts: make(map[string]uint32)}
}

// send sends one record, as part of txn unless that is empty.
func (w *writer) send(send sendFunc, txn string) error {
	w.sent++
	id := fmt.Sprintf("%s-%d", w.name, w.sent)
	msg := semel.Message{Topic: output, Value: []byte(id + strings.Repeat(" ", w.dice.IntN(30)))}
	if !w.dice.oneIn(5) {
		msg.Partition = semel.At(w.dice.Int32N(w.partitions))
	}
	if w.storm.harsh && w.dice.oneIn(60) {
		msg.Partition = semel.At(-1) // refused on the spot
	}
	w.history.Send(check.Write{ID: id, Topic: output, Writer: w.name, Txn: txn})
	stored := func(receipt producer.Receipt, err error) {
		w.history.Stored(id, receipt.Partition, receipt.Offset, err)
		if w.trace.count("record " + string(check.OutcomeOf(err))); err != nil {
			w.trace.result(w.name, id, err)
		}
		if txn == "" {
			w.expectSuccess(id, err)
		}
	}
	var delivery producer.Delivery
	err := w.call(w.dice, "Send "+id, func(ctx context.Context) (err error) {
		delivery, err = send(ctx, msg)
		return err
	})
	if err != nil {
		stored(producer.Receipt{}, err)
		return err
	}
	w.history.Goal("a result for " + id)
	asked := w.requests[kmsg.InitProducerID].Load()
	delivery.OnDone(func(receipt producer.Receipt, err error) {
		if stored(receipt, err); check.OutcomeOf(err) == check.Unknown {
			w.doubt(id, asked)
		}
		w.history.Reached("a result for " + id)
	})
	if w.dice.oneIn(5) {
		return w.call(w.dice, "Wait "+id, func(ctx context.Context) error {
			receipt, err := delivery.Wait(ctx)
			stored(receipt, err)
			return err
		})
	}
	return nil
}
