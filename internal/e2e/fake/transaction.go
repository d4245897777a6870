package fake

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	exhausted  = math.MaxInt16 - 1 // the last epoch that a producer is given
	maxTimeout = 15 * time.Minute
	expiryScan = 200 * time.Millisecond // the coordinator notices a timeout this much later
)

type txnState string

const (
	empty          txnState = "Empty"
	ongoing        txnState = "Ongoing"
	prepareCommit  txnState = "PrepareCommit"
	prepareAbort   txnState = "PrepareAbort"
	completeCommit txnState = "CompleteCommit"
	completeAbort  txnState = "CompleteAbort"
)

type identity struct {
	id    int64
	epoch int16
}

// participant is a partition, or with group set, the partition that holds a group's offsets.
type participant struct {
	topic     string
	partition int32
	group     string
}

// transaction is the coordinator's record of a transactional ID.
type transaction struct {
	identity
	previousID, nextID int64 // around a change of producer ID; else -1
	lastEpoch          int16 // the one that a retried InitProducerId would carry; else -1
	state              txnState
	timeout            time.Duration
	started            time.Time
	expiry             *time.Timer
	participants       map[participant]bool
}

func (t *transaction) preparing() bool { return t.state == prepareCommit || t.state == prepareAbort }

func (t *transaction) committed() bool { return t.state == prepareCommit || t.state == completeCommit }

// ExpireTransactionalIDs makes the coordinator forget the IDs that have nothing open.
func (c *Cluster) ExpireTransactionalIDs() {
	c.step(func() {
		for id, t := range c.transactions {
			if t.state != ongoing && !t.preparing() {
				delete(c.transactions, id)
			}
		}
	})
}

// newProducerID has kfake make the ID, so that it will store batches under it.
func (c *Cluster) newProducerID() int64 {
	return c.ask(0, kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse).ProducerID
}

// initialize gives the next epoch to a new holder, or with had.id set, to the one who had that.
func (c *Cluster) initialize(name string, had identity, timeout time.Duration) (identity, *kerr.Error) {
	t, known := c.transactions[name], had.id >= 0
	if t == nil {
		t = &transaction{identity: identity{c.newProducerID(), c.config.FirstEpoch}, previousID: -1, nextID: -1, lastEpoch: -1, state: empty, timeout: timeout}
		c.transactions[name] = t
		return t.identity, nil
	}
	id := t.id
	switch {
	case known && had.id != t.id && (had.id != t.previousID || had.epoch < exhausted):
		return identity{}, kerr.ProducerFenced
	case t.preparing():
		return identity{}, kerr.ConcurrentTransactions
	case t.state == ongoing: // whatever epoch the caller had
		c.fence(t)
		return identity{}, kerr.ConcurrentTransactions
	case !known || had.epoch == t.epoch:
		t.lastEpoch = had.epoch
		if t.epoch++; t.epoch > exhausted || t.epoch < 0 {
			t.identity = identity{c.newProducerID(), 0}
		}
	case t.epoch >= exhausted:
		return identity{}, kerr.UnknownServerError
	case had.epoch != t.lastEpoch:
		return identity{}, kerr.ProducerFenced
	}
	t.state, t.timeout, t.previousID, t.started = empty, timeout, id, time.Time{}
	return t.identity, nil
}

// holder returns the transaction if who may add to it now.
func (c *Cluster) holder(name string, who identity) (*transaction, *kerr.Error) {
	switch t := c.transactions[name]; {
	case t == nil || t.id != who.id:
		return nil, kerr.InvalidProducerIDMapping
	case t.epoch != who.epoch:
		return nil, kerr.ProducerFenced
	case t.preparing():
		return nil, kerr.ConcurrentTransactions
	default:
		return t, nil
	}
}

func (c *Cluster) register(name string, who identity, participants ...participant) *kerr.Error {
	t, err := c.holder(name, who)
	if err != nil {
		return err
	}
	if t.state != ongoing {
		started := time.Now()
		t.state, t.started, t.previousID, t.participants = ongoing, started, t.id, make(map[participant]bool)
		t.expiry = c.after(t.timeout+expiryScan, func() {
			if t.state == ongoing && t.started.Equal(started) {
				c.fence(t)
			}
		})
	}
	for _, p := range participants {
		t.participants[p] = true
	}
	return nil
}

// fence aborts an open transaction over its holder's head, by the cluster's protocol.
func (c *Cluster) fence(t *transaction) {
	v2 := c.level >= 2
	if !v2 {
		t.epoch, t.lastEpoch = t.epoch+1, -1
	}
	c.prepare(t, false, v2)
}

func (c *Cluster) endClassic(name string, who identity, commit bool) *kerr.Error {
	switch t := c.transactions[name]; {
	case t == nil || t.id != who.id:
		return kerr.InvalidProducerIDMapping
	case t.epoch != who.epoch:
		return kerr.ProducerFenced
	case t.state == ongoing:
		c.prepare(t, commit, false)
	case t.state == empty || commit != t.committed():
		return kerr.InvalidTxnState
	case t.preparing():
		return kerr.ConcurrentTransactions
	}
	return nil
}

func (c *Cluster) endV2(name string, who identity, commit bool) (identity, *kerr.Error) {
	t := c.transactions[name]
	if t == nil {
		return identity{}, kerr.InvalidProducerIDMapping
	}
	complete := t.state == completeCommit || t.state == completeAbort
	rolled := t.previousID == who.id && who.epoch == exhausted && t.epoch == 0
	bumped := int(t.epoch) == int(who.epoch)+1
	retry := t.preparing() && bumped || complete && (bumped || rolled)
	switch {
	case t.id != who.id && !rolled:
		return identity{}, kerr.InvalidProducerIDMapping
	case !retry && (t.preparing() || t.epoch != who.epoch):
		return identity{}, kerr.ProducerFenced
	case retry && commit != t.committed(), !retry && commit && t.state != ongoing:
		return identity{}, kerr.InvalidTxnState
	case t.preparing():
		return identity{}, kerr.ConcurrentTransactions
	case !retry:
		return c.prepare(t, commit, true), nil
	}
	return t.identity, nil
}

// prepare decides the transaction and starts on its markers. It returns the next identity.
func (c *Cluster) prepare(t *transaction, commit, bump bool) identity {
	if t.state == ongoing {
		t.expiry.Stop()
	} else {
		t.started = time.Now()
	}
	t.state, t.previousID = prepareAbort, t.id
	if commit {
		t.state = prepareCommit
	}
	if bump {
		if t.epoch >= exhausted {
			t.nextID = c.newProducerID()
		}
		t.lastEpoch, t.epoch = t.epoch, min(t.epoch, exhausted)+1
	}
	if len(t.participants) == 0 {
		c.after(c.config.MarkerDelay(), t.complete)
	}
	for p := range t.participants {
		c.after(c.config.MarkerDelay(), func() {
			c.writeMarker(p, t.identity, commit)
			if delete(t.participants, p); len(t.participants) == 0 {
				t.complete()
			}
		})
	}
	if t.nextID >= 0 {
		return identity{t.nextID, 0}
	}
	return t.identity
}

func (t *transaction) complete() {
	if t.committed() {
		t.state = completeCommit
	} else {
		t.state = completeAbort
	}
	if t.nextID >= 0 {
		t.identity, t.nextID = identity{t.nextID, 0}, -1
	}
}
