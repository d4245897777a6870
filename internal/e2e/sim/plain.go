package sim

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/semel/semel/producer"
)

// idempotent has a producer, used from one or two goroutines, get some records acknowledged.
func idempotent(w *world) {
	var wanted atomic.Int64
	wanted.Store(8 + w.dice.Int64N(16))
	writing := w.serve(&service{name: "p", main: func(p *process) error {
		var client *producer.Producer
		err := p.call(p.dice, "New", func(ctx context.Context) (err error) {
			client, err = producer.New(ctx, p.kafka, p.producerConfig())
			return err
		})
		if err != nil {
			return err
		}
		var sending sync.WaitGroup
		writers := []*writer{p.writer(0), p.writer(1)}[:1+p.dice.IntN(2)]
		for _, writer := range writers {
			sending.Go(func() { writer.sendPlain(client, &wanted) })
			defer writer.markAdrift()
		}
		sending.Wait()
		err = p.close(client.Close)
		sleep(context.Background(), grace) // for the last OnDone, if Close could not wait
		if held := client.Stats().BufferedBytes; held != 0 {
			p.report(leak, fmt.Sprintf("%s holds %d bytes of its budget after Close", p.name, held))
		}
		return err
	}})
	w.maybeRead(writing)
}

// sendPlain sends bursts until enough of them have been flushed without an error.
func (w *writer) sendPlain(client *producer.Producer, wanted *atomic.Int64) {
	for wanted.Load() > 0 && w.ctx.Err() == nil {
		burst := 1 + w.dice.Int64N(8)
		for range burst {
			_ = w.send(client.Send, "") // it is in the history
			if w.dice.oneIn(4) {
				w.think(w.ctx, w.dice)
			}
		}
		if wanted.Load() > burst && w.dice.oneIn(3) || w.call(w.dice, "Flush", client.Flush) == nil {
			wanted.Add(-burst)
		}
	}
}
