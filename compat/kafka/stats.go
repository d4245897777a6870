package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// Stats is sent every statistics.interval.ms.
type Stats struct{ json string }

// String returns those fields of librdkafka's JSON that docs/migrating.md lists.
func (e Stats) String() string { return e.json }

type statistics struct {
	Name         string                 `json:"name"`
	ClientID     string                 `json:"client_id"`
	Type         string                 `json:"type"`
	Micros       int64                  `json:"ts"`
	Time         int64                  `json:"time"`
	Age          int64                  `json:"age"`
	Queued       int64                  `json:"msg_cnt"`
	QueuedBytes  int64                  `json:"msg_size"`
	MaxQueued    int                    `json:"msg_max"`
	MaxBytes     int                    `json:"msg_size_max"`
	Sent         int64                  `json:"txmsgs"`
	SentBytes    int64                  `json:"txmsg_bytes"`
	Received     int64                  `json:"rxmsgs"`
	FetchedBytes int64                  `json:"rxmsg_bytes"`
	Brokers      map[string]brokerStats `json:"brokers"`
	Topics       map[string]topicStats  `json:"topics"`
	Group        *groupStats            `json:"cgrp,omitempty"`
}

type brokerStats struct {
	Name     string `json:"name"`
	ID       int32  `json:"nodeid"`
	Address  string `json:"nodename"`
	State    string `json:"state"`
	Connects int    `json:"connects"`
	RTT      struct {
		Min   int64 `json:"min"`
		Max   int64 `json:"max"`
		Avg   int64 `json:"avg"`
		Count int   `json:"cnt"`
	} `json:"rtt"`
}

type topicStats struct {
	Topic      string                  `json:"topic"`
	Partitions map[int]*partitionStats `json:"partitions"`
}

type partitionStats struct {
	Partition  int   `json:"partition"`
	Leader     int32 `json:"leader"`
	Position   int64 `json:"app_offset"`
	Stored     int64 `json:"stored_offset"`
	Committed  int64 `json:"committed_offset"`
	High       int64 `json:"hi_offset"`
	LastStable int64 `json:"ls_offset"`
	Lag        int64 `json:"consumer_lag"`
}

type groupStats struct {
	Rebalances int64 `json:"rebalance_cnt"`
	Assigned   int   `json:"assignment_size"`
}

func (h *handle) sendStats(describe func(*statistics)) {
	var brokers []protocol.MetadataResponseBroker
	for h.client.Sleep(h.life, h.settings.StatsInterval) {
		now := time.Now()
		stats := statistics{
			Name: h.name, ClientID: h.client.Config.ClientID, Micros: now.UnixMicro(), Time: now.Unix(),
			Age: now.Sub(h.born).Microseconds(), Brokers: map[string]brokerStats{}, Topics: h.topicStats(),
		}
		describe(&stats)
		ctx, cancel := context.WithTimeout(h.life, time.Second)
		if resp, err := h.client.Metadata(ctx, []string{}); err == nil {
			brokers = resp.Brokers
		}
		cancel()
		for _, broker := range brokers {
			b := h.brokerStats(broker)
			stats.Brokers[b.Name] = b
		}
		text, _ := json.Marshal(stats) // nothing in it can fail
		h.emit(&Stats{string(text)})
	}
}

func (h *handle) topicStats() map[string]topicStats {
	const unset = int64(OffsetInvalid)
	topics := map[string]topicStats{}
	for _, t := range h.client.Topics() {
		topics[t.Name] = topicStats{t.Name, map[int]*partitionStats{}}
		for i, p := range t.Partitions {
			topics[t.Name].Partitions[i] = &partitionStats{i, p.Leader, unset, unset, unset, unset, unset, -1}
		}
	}
	return topics
}

// brokerStats times one round trip, if the client has had a use for the broker.
func (h *handle) brokerStats(broker protocol.MetadataResponseBroker) brokerStats {
	addr := net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	b := brokerStats{Name: fmt.Sprintf("%s/%d", addr, broker.NodeID), ID: broker.NodeID, Address: addr, State: "INIT"}
	h.health.mu.Lock()
	b.Connects = h.health.connects[addr]
	h.health.mu.Unlock()
	if b.Connects == 0 {
		return b
	}
	ctx, cancel := context.WithTimeout(h.life, time.Second)
	defer cancel()
	began := time.Now()
	_, err := cluster.Call(ctx, h.client.Broker(broker.NodeID), &protocol.MetadataRequest{Topics: []protocol.MetadataRequestTopic{}})
	if b.State = "DOWN"; err == nil {
		rtt := time.Since(began).Microseconds()
		b.State, b.RTT.Min, b.RTT.Max, b.RTT.Avg, b.RTT.Count = "UP", rtt, rtt, rtt, 1
	}
	return b
}
