package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/semel/semel"
)

// Assignor is a way for the leader of a classic group to share out partitions. Its value
// is the name that members vote for.
type Assignor string

// The assignors. All but the last are known to other clients.
const (
	CooperativeSticky Assignor = "cooperative-sticky"
	Range             Assignor = "range"
	RoundRobin        Assignor = "roundrobin"
	// CoPartitioned is CooperativeSticky, with one owner for each partition number of all topics.
	CoPartitioned Assignor = "semel-copartitioned"
)

func (a Assignor) eager() bool { return a == Range || a == RoundRobin }

// candidate is a member as the leader sees it.
type candidate struct {
	id, instanceID string
	semel          bool
	topics         []string // sorted, each once
	holds          []semel.TopicPartition
	generation     int32 // in which it last held them
}

func (c *candidate) subscribes(topic string) bool {
	_, found := slices.BinarySearch(c.topics, topic)
	return found
}

// A plan lists the partitions of each candidate, by its index.
type plan [][]semel.TopicPartition

// assign sorts the members and shares out the topics, whose sizes are in counts. A partition
// that is to move is withheld until its holder has let go, and then complete is false.
func (a Assignor) assign(members []candidate, counts map[string]int) (p plan, complete bool) {
	// Static members go first, in an order that their restarts do not change.
	slices.SortFunc(members, func(x, y candidate) int {
		return cmp.Or(cmp.Compare(min(len(y.instanceID), 1), min(len(x.instanceID), 1)),
			cmp.Compare(x.instanceID, y.instanceID), cmp.Compare(x.id, y.id))
	})
	if a == CoPartitioned {
		return assignCoPartitioned(members, counts)
	}
	holders := findHolders(members)
	switch a {
	case Range:
		p = assignRanges(members, counts)
	case RoundRobin:
		p = assignInTurn(members, counts)
	default:
		p = assignSticky(members, counts, holders)
	}
	complete = true
	for i := range p {
		p[i] = slices.DeleteFunc(p[i], func(tp semel.TopicPartition) bool {
			holder, held := holders[tp]
			complete = complete && (!held || holder == i)
			return held && holder != i
		})
	}
	return p, complete
}

// disputed stands for the holder of a partition that two members claim with equal right.
const disputed = -1

// findHolders settles the members' claims: the newest generation wins, and a tie voids both.
func findHolders(members []candidate) map[semel.TopicPartition]int {
	holders, newest := map[semel.TopicPartition]int{}, map[semel.TopicPartition]int32{}
	for i, m := range members {
		for _, tp := range m.holds {
			switch holder, held := holders[tp]; {
			case !held || m.generation > newest[tp]:
				holders[tp], newest[tp] = i, m.generation
			case m.generation == newest[tp] && holder != i:
				holders[tp] = disputed
			}
		}
	}
	return holders
}

func subscribers(members []candidate, topic string) (indexes []int) {
	for i := range members {
		if members[i].subscribes(topic) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func assignRanges(members []candidate, counts map[string]int) plan {
	p := make(plan, len(members))
	for topic, count := range counts {
		readers, next := subscribers(members, topic), 0
		for rank, i := range readers {
			for range (count + len(readers) - 1 - rank) / len(readers) {
				p[i] = append(p[i], semel.TopicPartition{Topic: topic, Partition: int32(next)})
				next++
			}
		}
	}
	return p
}

func assignInTurn(members []candidate, counts map[string]int) plan {
	p, turn := make(plan, len(members)), 0
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		readers := subscribers(members, topic)
		for n := 0; n < counts[topic] && len(readers) > 0; n++ {
			rank, _ := slices.BinarySearch(readers, turn)
			i := readers[rank%len(readers)]
			p[i], turn = append(p[i], semel.TopicPartition{Topic: topic, Partition: int32(n)}), i+1
		}
	}
	return p
}

// assignCoPartitioned assigns the partition numbers as if they were one topic. A number
// never has two owners, so members that lack a topic get nothing while others have them all.
func assignCoPartitioned(members []candidate, counts map[string]int) (plan, bool) {
	const numbers = "numbers"
	widest := 0
	for _, count := range counts {
		widest = max(widest, count)
	}
	readsAll := func(m candidate) bool {
		for topic, count := range counts {
			if count > 0 && !m.subscribes(topic) {
				return false
			}
		}
		return true
	}
	choosy := slices.ContainsFunc(members, readsAll)
	proxies := make([]candidate, len(members))
	for i, m := range members {
		proxies[i] = candidate{id: m.id, instanceID: m.instanceID, generation: m.generation}
		if !choosy || readsAll(m) {
			proxies[i].topics = []string{numbers}
		}
		for _, tp := range m.holds {
			proxies[i].holds = append(proxies[i].holds, semel.TopicPartition{Topic: numbers, Partition: tp.Partition})
		}
	}
	shares, complete := CooperativeSticky.assign(proxies, map[string]int{numbers: widest})
	p := make(plan, len(members))
	for i, share := range shares {
		for _, topic := range members[i].topics {
			for _, tp := range share {
				if tp.Topic = topic; int(tp.Partition) < counts[topic] {
					p[i] = append(p[i], tp)
				}
			}
		}
	}
	return p, complete
}
