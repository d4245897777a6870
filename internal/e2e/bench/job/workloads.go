package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// run is a Job in progress.
type run struct {
	Job
	data   *Data
	client Client
	result Result

	ctx    context.Context // ends when over is set
	cancel context.CancelFunc
	over   atomic.Bool
	began  time.Time
	before Usage
}

func (r *run) end() {
	r.over.Store(true)
	r.cancel()
}

func (r *run) work() error {
	processor, ok := r.client.(Processor)
	switch {
	case r.Kind == Produce:
		return r.produce()
	case r.Kind == Consume:
		return r.consume()
	case r.Kind == Pipe && (!ok || r.PerTxn > 0):
		return r.loop()
	case !ok:
		return fmt.Errorf("this client cannot run a job of kind %q", r.Kind)
	case r.Kind == Idle:
		return r.idle(processor)
	case r.Kind == Restore:
		return r.restore(processor)
	}
	return r.process(processor)
}

// produce first sends a few records off the clock, so that connections and the producer ID exist.
func (r *run) produce() error {
	r.result.Counts = make([]int, r.Goroutines)
	if !r.Cold {
		if err := r.sendAll(min(r.Count, 20)); err != nil {
			return err
		}
	}
	untimed := Total(r.result.Counts)
	defer func() { r.result.Timed = Total(r.result.Counts) - untimed }()
	r.start()
	defer r.stop()
	return r.sendAll(r.Count)
}

func (r *run) sendAll(count int) error {
	errs, latencies := make([]error, r.Goroutines), make([][]time.Duration, r.Goroutines)
	var lanes sync.WaitGroup
	for lane := range r.Goroutines {
		lanes.Go(func() { latencies[lane], errs[lane] = r.sendLane(lane, max(1, count/r.Goroutines)) })
	}
	lanes.Wait()
	r.result.SetLatencies(slices.Concat(latencies...))
	if !r.Transactional() {
		return errors.Join(errors.Join(errs...), r.client.Flush())
	}
	return errors.Join(errs...)
}

func (r *run) sendLane(lane, count int) (latencies []time.Duration, err error) {
	sent := r.result.Counts[lane]
	next := func() (topic string, key, value []byte) {
		i := lane + sent*r.Goroutines
		sent++
		if topic = r.Out[0]; len(r.Out) > 1 {
			topic = r.Out[i%len(r.Out)]
		}
		key, value = r.data.Record(i)
		return topic, key, value
	}
	last := sent + count
	sendSome := func(to Sender) (err error) {
		for n := cmp.Or(r.PerTxn, min(1000, last-sent)); n > 0 && err == nil; n-- {
			err = to.Send(next())
		}
		return err
	}
	for first := sent; sent < last && err == nil && (sent == first || !r.over.Load()); {
		switch {
		case r.PerTxn > 0:
			err = r.client.Transact(sendSome)
		case r.Call == SendSync:
			began := time.Now()
			err = r.client.SendSync(next())
			latencies = append(latencies, time.Since(began))
		case r.Call == Wait:
			err = errors.Join(sendSome(r.client), r.client.Flush())
		default:
			err = sendSome(r.client)
		}
	}
	r.result.Counts[lane] = sent
	return latencies, err
}

// Total adds up counts.
func Total(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func (r *run) consume() error {
	result, firstLane := &r.result, map[string]int{}
	result.Counts = make([]int, len(r.In)*r.Partitions)
	for i, topic := range r.In {
		firstLane[topic] = i * r.Partitions
	}
	visit := func(topic string, partition int32, key, value []byte, headers uint64) {
		if result.Timed == 0 {
			r.start()
		}
		lane := int(partition)
		if len(r.In) > 1 {
			lane += firstLane[topic]
		}
		result.Counts[lane]++
		result.Timed++
		result.Sum += Digest(key, value) + headers
	}
	defer r.stop()
	for result.Timed < r.Count && !r.over.Load() {
		if err := r.client.Poll(r.ctx, r.Count-result.Timed, visit); err != nil {
			return err
		}
	}
	return nil
}

// loop is the exactly-once loop as users write it. A transaction holds one poll of PerTxn records,
// or else what comes within Interval of its first record.
func (r *run) loop() error {
	transaction := func(to Sender) (failed error) {
		var opened time.Time
		forward := func(_ string, _ int32, key, value []byte, _ uint64) {
			if opened.IsZero() {
				r.start()
				opened = time.Now()
			}
			r.result.Timed++
			if err := to.Send(r.Out[0], key, value); err != nil {
				failed = err
			}
		}
		const step = 5000 // records between looks at the clock
		err := r.client.Poll(r.ctx, cmp.Or(r.PerTxn, step), forward)
		ctx, cancel := context.WithDeadline(r.ctx, opened.Add(r.Interval))
		defer cancel()
		for err == nil && ctx.Err() == nil && r.result.Timed < r.Count {
			err = r.client.Poll(ctx, step, forward)
		}
		return errors.Join(err, failed)
	}
	defer r.stop()
	for r.result.Timed < r.Count && !r.over.Load() {
		if err := r.client.Transact(transaction); err != nil {
			return err
		}
	}
	return nil
}

// process stops the clock only when the last transaction has committed and the Processor has closed.
func (r *run) process(p Processor) error {
	var handled atomic.Int64
	defer func() { r.result.Timed = int(handled.Load()) }()
	defer r.stop()
	return p.Process(r.ctx, func(_ int32, key, value []byte, out Output) error {
		n := handled.Add(1)
		if n == 1 {
			r.start()
		}
		if n == int64(r.Count) {
			r.end()
		}
		if r.Sleep > 0 {
			time.Sleep(r.Sleep)
		}
		if r.Totals {
			total, err := out.Get(key)
			value = addToTotal(total, value)
			if err := errors.Join(err, out.Put(key, value)); err != nil {
				return err
			}
		}
		return out.Send(r.Out[0], key, value)
	})
}

func (r *run) idle(p Processor) error {
	ctx, finish := context.WithCancel(context.Background())
	defer finish()
	var handled atomic.Int64
	return p.Process(ctx, func(_ int32, key, value []byte, out Output) error {
		if handled.Add(1) == int64(r.Count) {
			time.AfterFunc(r.Limit/8, func() { // once that has committed
				r.start()
				<-r.ctx.Done()
				r.stop()
				finish()
			})
		}
		return out.Send(r.Out[0], key, value)
	})
}

// restore has one input record and one worker for each partition. The clock stops when all of them
// have reached the handler, which then looks up every key.
func (r *run) restore(p Processor) error {
	r.result.Counts, r.result.Timed = make([]int, r.Partitions), r.Keys
	var arrived, checked, sum atomic.Uint64
	restored := make(chan struct{})
	defer func() { r.result.Sum = sum.Load() }()
	return p.Process(r.ctx, func(partition int32, _, _ []byte, out Output) error {
		if arrived.Add(1) == uint64(r.Partitions) {
			r.stop()
			close(restored)
		}
		<-restored
		for i := int(partition); i < r.Keys; i += r.Partitions {
			key, _ := r.data.Record(i)
			value, err := out.Get(key)
			if err != nil {
				return err
			}
			r.result.Counts[partition]++
			sum.Add(Digest(key, value))
		}
		if checked.Add(1) == uint64(r.Partitions) {
			r.end()
		}
		return nil
	})
}
