package check

import (
	"maps"
	"slices"
)

// transaction is what the history and the logs say of one.
type transaction struct {
	committing bool
	answers    []Event
	visible    []Record
	missing    []string
}

// writes compares what producers were told with what can be read.
func (c *checker) writes(history []Event) {
	var (
		sent      = make(map[string]Write)
		explained = make(map[name]bool)
		topics    = make(map[string]bool)
		txns      = make(map[string]*transaction)
		latest    = make(order)
		adrift    = make(map[string]bool)
	)
	for _, e := range history {
		if e.Op == opAdrift {
			adrift[e.ID] = true
		}
	}
	for _, e := range history {
		if txns[e.Txn] == nil {
			txns[e.Txn] = new(transaction)
		}
		switch txn := txns[e.Txn]; e.Op {
		case opSend:
			sent[e.ID], explained[name{e.Topic, e.ID}], topics[e.Topic] = e.Write, true, true
			if r, ok := c.visible[name{e.Topic, e.ID}]; ok {
				txn.visible = append(txn.visible, r)
				if !adrift[e.ID] {
					c.inOrder(latest, e.Writer, r)
				}
			} else {
				txn.missing = append(txn.missing, e.ID)
			}
		case opStored:
			c.answer(sent[e.ID], e)
		case opCommit:
			txn.committing = true
		case opEnded:
			txn.answers = append(txn.answers, e)
		}
	}
	delete(txns, "")
	for _, id := range slices.Sorted(maps.Keys(txns)) {
		c.transaction(id, txns[id])
	}
	c.unexplained(slices.Collect(maps.Keys(topics)), explained)
}

func (c *checker) answer(w Write, told Event) {
	r, visible := c.visible[name{w.Topic, w.ID}]
	switch {
	case told.Outcome == NotDone && visible:
		c.report(Phantom, "%v, whose sender was told: %s", r, told.Note)
	case told.Outcome != Done:
	case !visible && w.Txn == "":
		c.report(Lost, "%q, acknowledged at %s/%d@%d", told.ID, w.Topic, told.Partition, told.Offset)
	case visible && (r.Partition != told.Partition || told.Offset >= 0 && r.Offset != told.Offset):
		c.report(Wrong, "%v has a receipt for %d@%d", r, told.Partition, told.Offset)
	}
}

func (c *checker) transaction(id string, txn *transaction) {
	if len(txn.visible) > 0 && len(txn.missing) > 0 {
		c.report(Torn, "%s has %v but not %q", id, txn.visible[0], txn.missing)
	}
	if len(txn.visible) > 0 && !txn.committing {
		c.report(Phantom, "%v of %s, which was never to be committed", txn.visible[0], id)
	}
	for _, told := range txn.answers {
		switch {
		case told.Outcome == Done && len(txn.missing) > 0:
			c.report(Lost, "%q of %s, which was reported committed", txn.missing, id)
		case told.Outcome == NotDone && len(txn.visible) > 0:
			c.report(Phantom, "%v of %s, whose committer was told: %s", txn.visible[0], id, told.Note)
		}
	}
}
