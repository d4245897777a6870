package process

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/protocol"
)

// Output is one handler call's access to its task's workspace.
type Output struct {
	ws   *workspace
	over bool // the call has returned; guarded by the workspace's lock
}

var errInvalidOutput = errors.New("an Output is valid only until its handler returns")

// lock returns the workspace, locked, if the call is still in progress.
func (o *Output) lock() (*workspace, error) {
	if o == nil || o.ws == nil {
		return nil, errInvalidOutput
	}
	ws := o.ws
	ws.mu.Lock()
	if !o.over && !ws.closed {
		return ws, nil
	}
	defer ws.mu.Unlock()
	if !o.over {
		return nil, errGone
	}
	return nil, errInvalidOutput
}

// fail makes err the call's error, and returns it. The caller holds the lock.
func (ws *workspace) fail(err error) error {
	ws.failed = cmp.Or(ws.failed, err)
	return err
}

// Send stages a copy of msg.
func (o *Output) Send(ctx context.Context, msg *semel.Message) error {
	if o == nil || o.ws == nil {
		return errInvalidOutput
	}
	size := protocol.RecordBodySize(msg.Key, msg.Value, msg.Headers)
	timestamp, err := send.Timestamp(msg)
	var to *send.Partition
	if err == nil {
		to, err = o.ws.route(ctx, msg, size)
	}
	ws, invalid := o.lock()
	if invalid != nil {
		return invalid
	}
	switch {
	case err != nil:
		_ = ws.fail(err)
	case ws.pipe == nil:
		ws.sent = append(ws.sent, cloneMessage(*msg))
	default:
		if ws.stage == nil {
			ws.stage = newStage()
		}
		ws.stage.add(to, timestamp, ws.at, msg.Key, msg.Value, msg.Headers)
		ws.draftBytes += size + stagedOverhead
	}
	ws.mu.Unlock()
	return err
}

// route waits out an outage, which is no fault of the record's.
func (ws *workspace) route(ctx context.Context, msg *semel.Message, size int) (*send.Partition, error) {
	if ws.pipe == nil {
		return nil, cluster.CheckTopic(msg.Topic)
	}
	if err := ws.pipe.CheckSize(msg.Topic, size); err != nil {
		return nil, err
	}
	for {
		to, err := ws.pipe.Route(ctx, msg)
		if err == nil || !semel.Retriable(err) || !ws.client.Sleep(ctx, ws.client.Backoff(1)) {
			return to, err
		}
	}
}

func cloneMessage(msg semel.Message) semel.Message {
	copied := semel.Record{Key: msg.Key, Value: msg.Value, Headers: msg.Headers}.Clone()
	msg.Key, msg.Value, msg.Headers = copied.Key, copied.Value, copied.Headers
	return msg
}

// Store is one of a call's stores.
type Store struct {
	out  *Output
	name string
}

// Store returns the named store. A wrong name is an error of its methods.
func (o *Output) Store(name string) Store { return Store{o, name} }

// lock returns the store, with its workspace locked.
func (s Store) lock(key []byte) (*workspace, *store, error) {
	ws, err := s.out.lock()
	if err != nil {
		return nil, nil, err
	}
	st := ws.store(s.name)
	switch {
	case st == nil:
		err = fmt.Errorf("there is no store %q: add it to ProcessorConfig.Stores", s.name)
	case key == nil:
		err = fmt.Errorf("store %q: the key is nil, which a compacted changelog cannot hold", s.name)
	default:
		return ws, st, nil
	}
	defer ws.mu.Unlock()
	return nil, nil, ws.fail(err)
}

// Get returns a copy of the key's value, or nil.
func (s Store) Get(key []byte) ([]byte, error) {
	ws, st, err := s.lock(key)
	if err != nil {
		return nil, err
	}
	defer ws.mu.Unlock()
	if value, changed := st.lookUp(key); changed {
		return bytes.Clone(value), nil
	}
	value, err := st.shard.Get(key)
	if err != nil {
		ws.broken = true
		return nil, ws.fail(fmt.Errorf("reading store %q: %w", s.name, err))
	}
	return value, nil
}

// Put sets the key to a copy of value. A nil value deletes it.
func (s Store) Put(key, value []byte) error {
	ws, st, err := s.lock(key)
	if err != nil {
		return err
	}
	defer ws.mu.Unlock()
	if ws.pipe != nil {
		if err := ws.pipe.CheckSize(st.changelog.Topic, protocol.RecordBodySize(key, value, nil)); err != nil {
			return ws.fail(err)
		}
	}
	e := st.changed[string(key)]
	if e == nil {
		e = st.addEntry(string(key))
		ws.draftBytes += len(key) + entryOverhead
	}
	if !e.drafted {
		ws.drafts = append(ws.drafts, e)
	}
	ws.draftBytes += max(len(value)-len(e.kept.bytes), 0)
	e.setDraft(value)
	return nil
}
