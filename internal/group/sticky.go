package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/semel/semel"
)

// A pool is the partitions of all topics that have the same subscribers. Most groups have one.
type pool struct {
	readers []int
	shares  map[int][]semel.TopicPartition // by reader; the last of a share is the first to move
	free    []semel.TopicPartition
}

// loads counts each member's partitions.
type loads []int

func (l loads) lightest(p *pool) int {
	return slices.MinFunc(p.readers, func(a, b int) int { return cmp.Compare(l[a], l[b]) })
}

func (l loads) give(p *pool, member int, tp semel.TopicPartition) {
	p.shares[member] = append(p.shares[member], tp)
	l[member]++
}

// assignSticky leaves partitions with their holders, gives the others to the least loaded
// subscriber, and then moves as few as it takes until no single move evens the load further.
func assignSticky(members []candidate, counts map[string]int, holders map[semel.TopicPartition]int) plan {
	load := make(loads, len(members))
	pools := fillPools(members, counts, holders, load)
	for _, p := range pools {
		for _, share := range p.shares { // so that what moves is spread over the topics
			slices.SortStableFunc(share, func(a, b semel.TopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
		}
		for _, tp := range p.free {
			load.give(p, load.lightest(p), tp)
		}
	}
	for load.even(pools) {
	}
	result := make(plan, len(members))
	for _, p := range pools {
		for i, share := range p.shares {
			result[i] = append(result[i], share...)
		}
	}
	return result
}

// fillPools returns the pools, those with the fewest readers first.
func fillPools(members []candidate, counts map[string]int, holders map[semel.TopicPartition]int, load loads) (pools []*pool) {
	byReaders := map[string]*pool{}
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		readers := subscribers(members, topic)
		if len(readers) == 0 {
			continue
		}
		key := fmt.Sprint(readers)
		p := byReaders[key]
		if p == nil {
			p = &pool{readers: readers, shares: map[int][]semel.TopicPartition{}}
			byReaders[key], pools = p, append(pools, p)
		}
		for n := range counts[topic] {
			tp := semel.TopicPartition{Topic: topic, Partition: int32(n)}
			if i, held := holders[tp]; held && i != disputed && members[i].subscribes(topic) {
				load.give(p, i, tp)
			} else {
				p.free = append(p.free, tp)
			}
		}
	}
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(len(a.readers), len(b.readers)) })
	return pools
}

// even has the most loaded member shed a partition until each has been found unable to, and
// reports whether any moved. Every move lowers the sum of the squared loads, so it ends.
func (l loads) even(pools []*pool) (moved bool) {
	stuck := make([]bool, len(l))
	for {
		from := -1
		for i := range l {
			if !stuck[i] && (from < 0 || l[i] > l[from]) {
				from = i
			}
		}
		if from < 0 {
			return moved
		}
		stuck[from] = !l.shed(pools, from)
		moved = moved || !stuck[from]
	}
}

func (l loads) shed(pools []*pool, from int) bool {
	var best *pool
	to := from
	for _, p := range pools {
		if len(p.shares[from]) == 0 {
			continue
		}
		if i := l.lightest(p); l[i] < l[to] {
			best, to = p, i
		}
	}
	if l[from]-l[to] < 2 {
		return false
	}
	share := best.shares[from]
	best.shares[from] = share[:len(share)-1]
	l[from]--
	l.give(best, to, share[len(share)-1])
	return true
}
