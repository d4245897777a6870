package group

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

var allTopics = []string{"a", "b", "c"}

func tps(topic string, numbers ...int32) []semel.TopicPartition {
	return appendPartitions(nil, topic, numbers)
}

// forSeeds checks a property on the same inputs every time.
func forSeeds[T any](t *testing.T, draw func(*rapid.T) T, check func(T)) {
	generator := rapid.Custom(draw)
	for seed := range 500 {
		check(generator.Example(seed))
	}
}

type rebalance struct {
	members []candidate
	counts  map[string]int
}

// drawRebalance has members claim anything, from any generation.
func drawRebalance(t *rapid.T) rebalance {
	r := rebalance{counts: map[string]int{}}
	for _, topic := range allTopics {
		r.counts[topic] = rapid.IntRange(0, 9).Draw(t, "partitions")
	}
	claim := rapid.Custom(func(t *rapid.T) semel.TopicPartition {
		return semel.TopicPartition{Topic: rapid.SampledFrom(allTopics).Draw(t, "topic"), Partition: rapid.Int32Range(-1, 10).Draw(t, "partition")}
	})
	for i := range rapid.IntRange(1, 6).Draw(t, "members") {
		topics := rapid.SliceOfDistinct(rapid.SampledFrom(allTopics), rapid.ID).Draw(t, "topics")
		slices.Sort(topics)
		r.members = append(r.members, candidate{
			id: fmt.Sprint(i), topics: topics, holds: rapid.SliceOf(claim).Draw(t, "holds"), generation: rapid.Int32Range(-1, 2).Draw(t, "generation"),
		})
	}
	return r
}

// settle runs rebalances until one is complete, and returns how many it took.
func (r rebalance) settle(t *testing.T, a Assignor) (rounds int) {
	for complete := false; !complete; rounds++ {
		require.Less(t, rounds, 3)
		var shares plan
		holders := findHolders(r.members)
		shares, complete = a.assign(r.members, r.counts)
		owners := partitionSet{}
		for i, share := range shares {
			for _, tp := range share {
				require.False(t, owners[tp], "%v has two owners", tp)
				require.True(t, r.members[i].subscribes(tp.Topic))
				require.Less(t, int(tp.Partition), r.counts[tp.Topic])
				if holder, held := holders[tp]; held && a != CoPartitioned {
					require.Equal(t, i, holder, "%v is given away while it is held", tp)
				}
				owners[tp] = true
			}
			r.members[i].holds, r.members[i].generation = share, 10
		}
	}
	return rounds
}

func (r rebalance) owners() map[semel.TopicPartition]int { return findHolders(r.members) }

// Whatever the members claim, an assignor must end, and give each partition one subscribed owner.
func TestE2_EachPartitionGetsOneSubscribedOwner(t *testing.T) {
	for _, a := range []Assignor{CooperativeSticky, Range, RoundRobin} {
		forSeeds(t, drawRebalance, func(r rebalance) {
			r.settle(t, a)
			wanted := 0
			for topic, count := range r.counts {
				wanted += count * min(1, len(subscribers(r.members, topic)))
			}
			before := r.owners()
			require.Len(t, before, wanted)
			require.Equal(t, 1, r.settle(t, a))
			require.Equal(t, before, r.owners(), "a rebalance with no cause moves nothing")
		})
	}
}

func TestE2_NewestClaimWinsAndATieVoidsBoth(t *testing.T) {
	shares, complete := CooperativeSticky.assign([]candidate{
		{id: "1", topics: allTopics, holds: tps("a", 0, 2), generation: 4},
		{id: "2", topics: allTopics, holds: tps("a", 0, 1), generation: 5},
		{id: "3", topics: allTopics, holds: tps("a", 1), generation: 5},
	}, map[string]int{"a": 3})
	require.Equal(t, plan{tps("a", 2), tps("a", 0), {}}, shares)
	require.False(t, complete)
}

func TestStickyIsEvenAndMovesTheLeast(t *testing.T) {
	forSeeds(t, drawRebalance, func(r rebalance) {
		for i := range r.members {
			r.members[i].topics = allTopics
		}
		r.settle(t, CooperativeSticky)
		before := r.owners()
		r.members = append(r.members, candidate{id: "newcomer", topics: allTopics})
		require.LessOrEqual(t, r.settle(t, CooperativeSticky), 2)
		moved := 0
		for tp, owner := range r.owners() {
			if owner != before[tp] {
				moved++
			}
		}
		require.Equal(t, len(before)/len(r.members), moved)
		for _, m := range r.members {
			require.InDelta(t, float64(len(before))/float64(len(r.members)), len(m.holds), 0.99)
		}
	})
}

func TestStickyCopesWithALargeGroup(t *testing.T) {
	r := rebalance{counts: map[string]int{}}
	for i := range 200 {
		r.counts[fmt.Sprint("topic", i)] = 100
	}
	topics := slices.Sorted(maps.Keys(r.counts))
	for _, size := range []int{1, 500} {
		for len(r.members) < size {
			r.members = append(r.members, candidate{id: fmt.Sprintf("%03d", len(r.members)), topics: topics})
		}
		r.settle(t, CooperativeSticky)
	}
	for _, m := range r.members {
		require.Len(t, m.holds, 40)
	}
}

func TestCoPartitionedNeverSplitsANumber(t *testing.T) {
	forSeeds(t, drawRebalance, func(r rebalance) {
		r.settle(t, CoPartitioned)
		byNumber := map[int32]int{}
		for tp, owner := range r.owners() {
			if other, seen := byNumber[tp.Partition]; seen {
				require.Equal(t, other, owner)
			}
			byNumber[tp.Partition] = owner
		}
		if slices.ContainsFunc(r.members, func(m candidate) bool { return len(m.topics) == len(allTopics) }) {
			require.Len(t, r.owners(), r.counts["a"]+r.counts["b"]+r.counts["c"])
		}
	})
}

func TestRangeAndRoundRobinPutStaticMembersFirst(t *testing.T) {
	for a, want := range map[Assignor]plan{
		Range:      {tps("a", 0, 1), tps("a", 2, 3), tps("a", 4)},
		RoundRobin: {tps("a", 0, 3), tps("a", 1, 4), tps("a", 2)},
	} {
		members := []candidate{{id: "1", topics: allTopics}, {id: "2", instanceID: "y", topics: allTopics}, {id: "3", instanceID: "x", topics: allTopics}}
		shares, _ := a.assign(members, map[string]int{"a": 5})
		require.Equal(t, want, shares)
		require.Equal(t, []string{"3", "2", "1"}, []string{members[0].id, members[1].id, members[2].id})
	}
}

// Some clients refuse bytes after an assignment, and brokers will not migrate one with user data.
func TestOnlySemelMembersGetAStamp(t *testing.T) {
	foreign := protocol.ConsumerProtocolSubscription{Version: 1, Topics: []string{"b", "a", "a", "no good"}, UserData: []byte{0, 0, 0, 7}}
	members := []candidate{
		decodeCandidate(CooperativeSticky, protocol.JoinGroupResponseMember{MemberID: "1", Metadata: foreign.Encode()}),
		decodeCandidate(CooperativeSticky, protocol.JoinGroupResponseMember{MemberID: "2", Metadata: encodeSubscription(candidate{topics: allTopics}, "")}),
	}
	require.Equal(t, candidate{id: "1", topics: []string{"a", "b"}, generation: 7}, members[0])
	for i, share := range encodeAssignments(CooperativeSticky, members, map[string]int{"a": 2}) {
		var decoded protocol.ConsumerProtocolAssignment
		require.NoError(t, decoded.Decode(share.Assignment))
		require.Nil(t, decoded.UserData)
		require.Equal(t, i == 0, slices.Equal(decoded.Encode(), share.Assignment))
	}
}

func FuzzLeaderSurvivesAnySubscription(f *testing.F) {
	f.Add(encodeSubscription(candidate{topics: allTopics, holds: tps("a", 1), generation: 3}, "rack"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _, _ = decodeAssignment(data)
		for _, a := range []Assignor{CooperativeSticky, Range, RoundRobin, CoPartitioned} {
			members := []candidate{decodeCandidate(a, protocol.JoinGroupResponseMember{Metadata: data}), {id: "2", topics: allTopics}}
			for _, share := range encodeAssignments(a, members, map[string]int{"a": 3}) {
				_, _, err := decodeAssignment(share.Assignment)
				require.NoError(t, err)
			}
		}
	})
}
