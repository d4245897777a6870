package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// A Lag says how far a group is behind in one partition, and what keeps it there.
// An offset is -1 if there is none, or if it is unknown.
type Lag struct {
	Topic         string `json:"topic"`
	Partition     int32  `json:"partition"`
	Committed     int64  `json:"committed"`
	Oldest        int64  `json:"oldest"`
	LastStable    int64  `json:"lastStable"`
	HighWatermark int64  `json:"highWatermark"`
	// Lag counts the offsets from Committed, or else from Oldest, to HighWatermark.
	Lag int64 `json:"lag"`
	// Holder is the transaction that holds LastStable back, if one does.
	Holder *OpenTransaction `json:"holder,omitempty"`
	// Unknown says why the offsets or the holder could not be learned.
	Unknown string `json:"unknown,omitempty"`
}

func (l Lag) place() semel.TopicPartition {
	return semel.TopicPartition{Topic: l.Topic, Partition: l.Partition}
}

// Lag reports on every partition of the topics. Without topics it takes those where the group has offsets.
// The group may be empty, to see only what holds the topics' readers back.
func (c *Client) Lag(ctx context.Context, groupID string, topics ...string) ([]Lag, error) {
	committed, topics, err := c.groupTopics(ctx, groupID, topics)
	if err != nil {
		return nil, err
	}
	found, err := c.locate(ctx, topics)
	if err != nil {
		return nil, err
	}
	online := slices.DeleteFunc(group.Sorted(found), func(tp semel.TopicPartition) bool { return found[tp].Leader < 0 })
	at := map[Place]map[semel.TopicPartition]int64{}
	for _, place := range []Place{Oldest, LastStable, HighWatermark} { // in this order, so that none overtakes the next
		if at[place], err = c.ListOffsets(ctx, place, online...); err != nil {
			return nil, err
		}
	}
	var lags []Lag
	for _, tp := range group.Sorted(found) {
		l := Lag{tp.Topic, tp.Partition, -1, -1, -1, -1, -1, nil, "the partition has no leader"}
		if found[tp].Leader >= 0 {
			l.Oldest, l.LastStable, l.HighWatermark, l.Unknown = at[Oldest][tp], at[LastStable][tp], at[HighWatermark][tp], ""
			l.Lag = l.HighWatermark - l.Oldest
		}
		if position, ok := committed[tp]; ok {
			l.Committed = position.Offset
			l.Lag = max(l.HighWatermark-l.Committed, min(l.Lag, 0))
		}
		lags = append(lags, l)
	}
	c.findHolders(ctx, lags)
	return lags, nil
}

// groupTopics returns the group's offsets, and the topics or else those that the offsets are in.
func (c *Client) groupTopics(ctx context.Context, groupID string, topics []string) (semel.Offsets, []string, error) {
	if groupID == "" && len(topics) == 0 {
		return nil, nil, errors.New("name a group, or topics, or both")
	}
	if groupID == "" {
		return nil, topics, nil
	}
	// Not the stable offsets: they wait for the very transaction that is being looked for.
	committed, err := c.committed(ctx, groupID, false, nil)
	if err != nil || len(topics) > 0 {
		return committed, topics, err
	}
	m, err := c.Metadata(ctx, topicsOf(group.Sorted(committed))...)
	for _, t := range m.Topics {
		if !errors.Is(t.Err, protocol.ErrUnknownTopicOrPartition) { // offsets can outlive their topic
			topics = append(topics, t.Name)
		}
	}
	if err == nil && len(topics) == 0 {
		err = fmt.Errorf("group %q has no committed offsets; check its name, or name the topics that it reads", groupID)
	}
	return committed, topics, err
}

func (c *Client) findHolders(ctx context.Context, lags []Lag) {
	held := map[semel.TopicPartition]*Lag{}
	for i, l := range lags {
		if l.LastStable < l.HighWatermark {
			held[l.place()] = &lags[i]
		}
	}
	ctx, cancel := c.briefly(ctx)
	defer cancel()
	open, err := c.openTransactions(ctx, group.Sorted(held), nil)
	if err != nil {
		for _, l := range held {
			l.Unknown = err.Error()
		}
	}
	for _, t := range slices.Backward(open) { // the oldest comes last
		held[t.place()].Holder = &t
	}
}
