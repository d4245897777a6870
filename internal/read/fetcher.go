package read

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

const (
	// A broker cannot be told to end a fetch's wait, other than by closing the connection.
	// So the wait is short after a seek, pause or resume, when another is likely, and grows
	// from minWait with the time since. One with more than maxDelay to go is cut off.
	minWait  = 5 * time.Millisecond
	maxDelay = 100 * time.Millisecond

	// firstFetchBytes is a partition's share until it has been served once, so that many get a turn soon.
	firstFetchBytes = baseFetchBytes / 4
	lastFetchByName = 12
)

// A fetcher does everything that is asked of one broker, one request at a time.
type fetcher struct {
	c      *Consumer
	id     int32
	broker cluster.Target
	wake   chan struct{}

	// Guarded by the consumer's mutex.
	grants      map[semel.TopicPartition]*Grant
	dirty       map[semel.TopicPartition]bool // whose entry in the session may be out of date
	unready     map[*Grant]bool               // that may need a lookup before they can be fetched
	session     session                       // changed only by run, which may read it unlocked
	disturbedAt time.Time
	parkedUntil time.Time // when the fetch in flight returns at the latest
	interrupt   context.CancelFunc

	// Owned by run.
	filter    AbortFilter
	arrivals  []arrival
	backlog   bool // the last response was about full
	served    uint64
	roundTrip time.Duration // the shortest wait for a response, since a busy machine only adds to it
	failures  int           // in a row
	idlings   int           // responses in a row that came early and brought nothing
}

func (c *Consumer) fetcherOf(id int32) *fetcher {
	if c.fetchers[id] == nil {
		f := &fetcher{
			c: c, id: id, broker: c.client.Broker(id), wake: make(chan struct{}, 1), session: newSession(), roundTrip: time.Hour,
			grants: map[semel.TopicPartition]*Grant{}, dirty: map[semel.TopicPartition]bool{}, unready: map[*Grant]bool{},
		}
		c.fetchers[id] = f
		c.running.Go(f.run)
	}
	return c.fetchers[id]
}

// notice has the fetcher act on a change of one of its grants.
func (f *fetcher) notice(g *Grant) {
	e, fetchable, unready := f.session.entries[g.TopicPartition], g.fetchable(), g.wantsLookup() || g.unchecked()
	asked := e.grant == g && e.version == g.version
	if fetchable && asked {
		return
	}
	f.dirty[g.TopicPartition], f.disturbedAt = true, time.Now()
	if unready {
		f.unready[g] = true
	}
	if fetchable || unready {
		cluster.Signal(f.wake)
		if f.interrupt != nil && f.parkedUntil.Sub(f.disturbedAt) > maxDelay {
			f.interrupt()
		}
	}
}

func (f *fetcher) run() {
	c := f.c
	c.mu.Lock()
	defer c.unlock()
	for c.life.Err() == nil {
		var err error
		if lookups, checks := f.questions(); len(lookups) > 0 {
			err = f.lookUp(lookups)
		} else if len(checks) > 0 {
			err = f.checkEpochs(checks)
		} else if f.prepare() {
			err = f.fetch()
		} else {
			f.unlocked(func() {
				select {
				case <-f.wake:
				case <-c.life.Done():
				}
			})
			continue
		}
		if err == nil {
			f.failures = 0
		} else if c.life.Err() == nil {
			f.backOff(err)
		}
	}
}

func (f *fetcher) unlocked(work func()) {
	f.c.unlock()
	defer f.c.mu.Lock()
	work()
}

// backOff deals with the failure of a whole request.
func (f *fetcher) backOff(err error) {
	c := f.c
	f.failures++
	pause := c.client.Backoff(f.failures)
	for _, g := range f.grants {
		if g.replica >= 0 {
			c.stumble(g, err)
		}
	}
	switch {
	case !group.Passing(err):
		c.report(fmt.Errorf("reading from broker %d: %w", f.id, err))
		pause = reportInterval
	case f.failures > quietFailures:
		c.warn("kafka: cannot read from a broker; still trying", slog.Int("broker", int(f.id)), errorAttr(err))
	}
	f.unlocked(func() { c.client.Sleep(c.life, pause) })
}

// prepare brings the session up to date, and reports whether to fetch now.
func (f *fetcher) prepare() bool {
	c := f.c
	if !c.mayFetch() {
		c.starved = true
		return false
	}
	for tp := range f.dirty {
		g := f.grants[tp]
		if g == nil || !g.fetchable() {
			f.session.remove(tp)
			continue
		}
		if g.overshot() {
			f.session.reset() // only a full response is sure to mention it
		}
		limit := c.config.PartitionMaxBytes
		if g.servedAt == 0 && len(f.grants) > 1 {
			limit = min(limit, firstFetchBytes)
		}
		f.session.set(tp, entry{
			grant: g, version: g.version, topicID: g.topicID, from: g.next, stopAt: g.stopAt,
			leaderEpoch: g.leaderEpoch, maxBytes: int32(limit), servedAt: g.servedAt,
		})
	}
	clear(f.dirty)
	if len(f.session.entries) == 0 {
		f.session.changed = f.session.changed[:0]
		return false
	}
	c.makeRoom()
	return true
}

func (f *fetcher) request(now time.Time) (*protocol.FetchRequest, cluster.Options) {
	config := &f.c.config
	opts := cluster.Options{Wait: config.FetchMaxWait}
	if f.backlog { // it will not wait, so there is nothing to cut off
		opts.Wait = min(opts.Wait, minWait)
	} else if config.FetchMinBytes == 1 {
		opts.Wait = min(opts.Wait, max(minWait, now.Sub(f.disturbedAt)/2))
	}
	req := &protocol.FetchRequest{
		MaxWaitMs: int32(opts.Wait.Milliseconds()), MinBytes: int32(config.FetchMinBytes),
		MaxBytes: int32(max(f.c.fetchSize(), config.FetchMinBytes)), IsolationLevel: isolation(config.ReadUncommitted),
	}
	if !now.Before(f.c.rackAt) {
		req.RackID = config.Rack
	}
	if f.session.fill(req); f.session.byName {
		opts.MaxVersion = lastFetchByName
	}
	return req, opts
}

func (f *fetcher) fetch() (err error) {
	c, sent := f.c, time.Now()
	req, opts := f.request(sent)
	ctx, cancel := context.WithCancel(c.life)
	defer cancel()
	f.interrupt, f.parkedUntil = cancel, sent.Add(opts.Wait)
	var (
		resp  *protocol.FetchResponse
		buf   buffer
		began time.Time // to arrive
	)
	opts.Alloc = func(size int) []byte {
		began, buf.data = time.Now(), c.allocate(size)
		return buf.data
	}
	f.unlocked(func() {
		if resp, err = cluster.CallWith(ctx, f.broker, req, opts); err == nil {
			f.sort(resp)
		}
	})
	if f.interrupt = nil; err != nil {
		if f.session.reset(); ctx.Err() != nil {
			return nil
		}
		return err
	}
	if err := f.session.answered(resp); err != nil || c.life.Err() != nil {
		return err
	}
	f.roundTrip = min(f.roundTrip, began.Sub(sent))
	if f.backlog = len(buf.data) >= int(req.MaxBytes/2); f.backlog {
		c.adapt(f.roundTrip)
	}
	c.stats.FetchedBytes += int64(len(buf.data))
	return f.pace(f.acceptAll(&buf), began.Sub(sent) < opts.Wait/2)
}
