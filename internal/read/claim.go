package read

import (
	"errors"
	"fmt"
	"slices"

	"github.com/semel/semel"
)

// Claim is a batch that has been given to a transaction. Poll goes on after it, and comes
// back to it if it is aborted. Whichever of Commit and Abort is called first decides.
type Claim struct {
	consumer *Consumer
	parts    []Part
}

// claimed is a grant's note of an open claim.
type claimed struct {
	claim *Claim
	start semel.Position
}

// Enlist claims the batch for a transaction. The error is ErrStale if committing its
// offsets could lose or double records; the next Poll then delivers what is still ours.
func (b *Batch) Enlist() (*Claim, error) {
	c := b.consumer
	if c == nil || c.config.Commits != InTransaction {
		return nil, errors.New("the batch is not from a consumer whose Config.Commits is InTransaction")
	}
	c.mu.Lock()
	defer c.unlock()
	switch err := c.usable(); {
	case err != nil:
		return nil, err
	case b.claimed:
		return nil, fmt.Errorf("%w: the batch has been given to a transaction before; Poll for the next", ErrStale)
	case b != c.inHand:
		return nil, fmt.Errorf("%w: Poll has been called since the batch was read, and delivers its records again", ErrStale)
	}
	claim := &Claim{consumer: c}
	for _, p := range b.parts {
		switch {
		case !p.Stale():
			p.runs = nil
			claim.parts = append(claim.parts, p)
		case p.Grant.Ended() && p.Len > 0:
			return nil, errEnded(p.Grant)
		case p.Len > 0:
			return nil, fmt.Errorf("%w: %v has been rewound since the batch was read, by an abort or a seek", ErrStale, p.Grant.TopicPartition)
		}
	}
	for _, p := range claim.parts {
		p.Grant.claims = append(p.Grant.claims, claimed{claim, p.Start})
	}
	b.claimed = true
	return claim, nil
}

// Consumer returns the consumer that read the batch.
func (k *Claim) Consumer() *Consumer { return k.consumer }

// Offsets returns the offsets to commit. There may be none.
func (k *Claim) Offsets() semel.Offsets {
	return offsetsOf(k.parts, func(p *Part) semel.Position { return p.End })
}

// Grants returns the grants that must be unbroken when the offsets are sent.
func (k *Claim) Grants() []*Grant {
	grants := make([]*Grant, len(k.parts))
	for i := range k.parts {
		grants[i] = k.parts[i].Grant
	}
	return grants
}

// Follows returns an error if an earlier claim on one of k's partitions is open and is not
// among own, or has been aborted. Committing k would then commit input that is not done.
func (k *Claim) Follows(own []*Claim) error {
	return k.each(func(g *Grant, i int) error {
		if i < 0 {
			return fmt.Errorf("%w: an earlier transaction on %v has aborted", ErrStale, g.TopicPartition)
		}
		if i > 0 && !slices.Contains(own, g.claims[i-1].claim) {
			return fmt.Errorf("earlier records of %v are in another transaction that has not ended: end it first", g.TopicPartition)
		}
		return nil
	})
}

// Commit records that the transaction has committed.
func (k *Claim) Commit() {
	_ = k.each(func(g *Grant, i int) error {
		if i >= 0 {
			g.claims = slices.Delete(g.claims, i, i+1)
		}
		return nil
	})
}

// Abort has the batch delivered again, with all that was read after it in its partitions.
func (k *Claim) Abort() {
	_ = k.each(func(g *Grant, i int) error {
		if i >= 0 {
			for _, later := range g.claims[i:] {
				k.consumer.rewind(g, later.start)
			}
			g.claims = slices.Delete(g.claims, i, len(g.claims))
		}
		return nil
	})
}

// each calls f with each grant and k's index among its claims, or -1, until it fails.
func (k *Claim) each(f func(g *Grant, i int) error) error {
	k.consumer.mu.Lock()
	defer k.consumer.unlock()
	for i := range k.parts {
		g := k.parts[i].Grant
		if err := f(g, slices.IndexFunc(g.claims, func(c claimed) bool { return c.claim == k })); err != nil {
			return err
		}
	}
	return nil
}
