package process

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
)

// Restore is txn.Restore, which documents it.
type Restore struct {
	Store              string
	Partition          int32
	Start, Offset, End int64
	Records            int64
	Done               bool
}

// restoration is one shard being restored.
type restoration struct {
	Restore
	task     *task
	store    *store
	at       Checkpoint
	reported time.Time
}

// restore brings the stores of new tasks up to date, and starts each task when its own are.
// It checks the topics even if there is no task: a partition added to one input makes none.
func (r *run) restore(tasks []*task) {
	failed := func(ctx context.Context, err error) {
		if err != nil && ctx.Err() == nil {
			r.fail(fmt.Errorf("restoring state: %w", err))
		}
	}
	changelogs, err := r.currentChangelogs(r.polling)
	if failed(r.polling, err); err != nil || len(tasks) == 0 {
		return
	}
	lanes := min(runtime.GOMAXPROCS(0), maxRestoreLanes)
	for lane := range slices.Chunk(tasks, (len(tasks)+lanes-1)/lanes) {
		r.helpers.Go(func() {
			ctx, cancel := r.whileAnyLives(lane)
			defer cancel()
			failed(ctx, r.restoreAll(ctx, lane, changelogs))
		})
	}
}

// maxRestoreLanes bounds the readers of one assignment's changelogs, each of which keeps a core busy.
const maxRestoreLanes = 4

func (r *run) whileAnyLives(tasks []*task) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.polling)
	r.helpers.Go(func() {
		for _, t := range tasks {
			select {
			case <-t.ctx.Done():
			case <-ctx.Done():
			}
		}
		cancel()
	})
	return ctx, cancel
}

func (r *run) restoreAll(ctx context.Context, tasks []*task, changelogs []*cluster.Topic) error {
	pending, err := r.plan(ctx, tasks, changelogs)
	if err != nil {
		return err
	}
	reader, err := read.Open(read.Config{ReuseBuffers: true, BufferBytes: max(r.queueLimit/maxRestoreLanes, 1), MaxBatchBytes: r.config.Consumer.MaxBatchBytes},
		read.Options{Client: r.client, Unmanaged: true, Quiet: true})
	if err != nil {
		return err
	}
	defer reader.Close(r.life) //nolint:errcheck // it has no group, so nothing to commit or leave
	starts := semel.Offsets{}
	for tp, s := range pending {
		if !r.advance(pending, tp, s) {
			starts[tp] = semel.Position{Offset: s.Offset}
		}
	}
	if err := reader.Assign(slices.Collect(maps.Keys(starts)), starts); err != nil {
		return err
	}
	for len(pending) > 0 {
		batch, err := reader.Poll(ctx)
		if err != nil {
			return err
		}
		for _, part := range batch.Parts() {
			tp := part.Grant.TopicPartition
			if err := pending[tp].replay(&part); err != nil {
				return err
			}
			if r.advance(pending, tp, pending[tp]) {
				reader.Unassign(tp)
			}
		}
	}
	return nil
}

// plan opens the shards and finds what each lacks.
//
// The last owner may still be committing. Once the inputs' offsets are stable, all that it
// can commit is in the changelog, below the high watermark. The last stable offset is not
// enough: a zombie's open transaction can hold that back below committed records.
func (r *run) plan(ctx context.Context, tasks []*task, topics []*cluster.Topic) (map[semel.TopicPartition]*restoration, error) {
	oldest, newest := map[semel.TopicPartition]read.Start{}, map[semel.TopicPartition]read.Start{}
	for _, t := range tasks {
		for _, c := range r.changelogs {
			tp := semel.TopicPartition{Topic: c.topic, Partition: t.grants[0].Partition}
			oldest[tp], newest[tp] = read.Oldest, read.Newest
		}
	}
	if err := r.awaitStableOffsets(ctx, tasks); err != nil {
		return nil, err
	}
	starts, err := read.ListOffsets(ctx, r.client, oldest, true)
	if err != nil {
		return nil, err
	}
	ends, err := read.ListOffsets(ctx, r.client, newest, true)
	if err != nil {
		return nil, err
	}
	pending := map[semel.TopicPartition]*restoration{}
	for _, t := range tasks {
		for i, c := range r.changelogs {
			tp := semel.TopicPartition{Topic: c.topic, Partition: t.grants[0].Partition}
			s := &restoration{task: t, store: &t.stores[i], at: Checkpoint{TopicID: topics[i].ID.String()}}
			s.Restore = Restore{Store: s.store.name, Partition: tp.Partition, Start: starts[tp].Offset, End: ends[tp].Offset}
			if err := r.openShard(ctx, s, c); err != nil {
				return nil, fmt.Errorf("store %q, partition %d: %w", s.Store, s.Partition, err)
			}
			pending[tp] = s
		}
	}
	return pending, nil
}

// awaitStableOffsets also puts each input there, as one may have outlived a task whose last commit was still in flight.
func (r *run) awaitStableOffsets(ctx context.Context, tasks []*task) error {
	var inputs []semel.TopicPartition
	for _, t := range tasks {
		inputs = append(inputs, r.siblings(t.grants[0].TopicPartition)...)
	}
	return r.client.Retry(ctx, func() error {
		committed, err := r.input.Committed(ctx, inputs...)
		for _, t := range tasks {
			for _, g := range t.grants {
				if position, ok := committed[g.TopicPartition]; ok && err == nil && len(t.grants) > 1 && t.ctx.Err() == nil {
					r.input.SeekGrant(g, position)
				}
			}
		}
		return err
	})
}

// openShard keeps what the backend has only if the changelog can still bring it up to date.
func (r *run) openShard(ctx context.Context, s *restoration, c changelog) error {
	to, err := s.task.route(ctx, &semel.Message{Topic: c.topic, Partition: semel.At(s.Partition)}, 0)
	if err != nil {
		return err
	}
	s.task.mu.Lock() // so that a successor's Open follows this one's Close
	defer s.task.mu.Unlock()
	if s.task.closed {
		return nil
	}
	shard, stored, err := r.config.Backend.Open(ctx, c.topic, s.Partition)
	if err != nil {
		return err
	}
	s.store.shard, s.store.changelog, s.store.topicID = shard, to, s.at.TopicID
	if stored.TopicID == s.at.TopicID && stored.Offset >= s.Start && stored.Offset <= s.End && time.Since(stored.Time) < c.tombstoneLife {
		s.Start, s.at = stored.Offset, stored
	} else {
		s.at.Time, err = time.Now(), shard.Clear()
	}
	s.Offset = s.Start
	return err
}

func (s *restoration) replay(part *read.Part) error {
	s.task.mu.Lock()
	defer s.task.mu.Unlock()
	if s.task.closed {
		return nil
	}
	s.Offset, s.at.Offset, s.Records = part.End.Offset, part.End.Offset, s.Records+int64(part.Len)
	if s.Offset >= s.End {
		s.at.Time = time.Now()
	}
	err := s.store.shard.Apply(func(yield func(key, value []byte) bool) {
		part.Each(func(record semel.Record) bool { return record.Key == nil || yield(record.Key, record.Value) })
	}, s.at)
	if err != nil {
		return fmt.Errorf("store %q, partition %d: %w", s.Store, s.Partition, err)
	}
	return nil
}

// progressInterval is the least time between two reports on one shard.
const progressInterval = time.Second

// advance reports a shard's progress. If it is finished, advance takes it out of pending,
// starts its task if that was the last of its stores, and returns true.
func (r *run) advance(pending map[semel.TopicPartition]*restoration, tp semel.TopicPartition, s *restoration) bool {
	t := s.task
	if t.ctx.Err() != nil {
		delete(pending, tp)
		return true
	}
	if s.Done = s.Offset >= s.End; s.Done || time.Since(s.reported) >= progressInterval {
		s.reported = time.Now()
		r.client.Log.LogAttrs(r.life, slog.LevelInfo, "kafka: restoring state", slog.String("changelog", tp.String()),
			slog.Int64("offset", s.Offset), slog.Int64("end", s.End), slog.Bool("done", s.Done))
		if r.config.OnRestore != nil {
			r.config.OnRestore(s.Restore)
		}
	}
	if !s.Done {
		return false
	}
	delete(pending, tp)
	if !slices.ContainsFunc(r.changelogs, func(c changelog) bool {
		return pending[semel.TopicPartition{Topic: c.topic, Partition: tp.Partition}] != nil
	}) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !t.stopping.Load() {
			r.markReady(t)
			r.pause(t, false)
			r.offer(t)
		}
	}
	return true
}
