package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

func (d *doctor) checkTopic(ctx context.Context, t Topic) {
	missing := errors.Is(t.Err, protocol.ErrUnknownTopicOrPartition)
	switch {
	case missing && t.Name == offsetsLog:
		d.judgeFutureLog(t.Name, "offsets.topic.replication.factor", "min.insync.replicas")
	case missing && t.Name == transactionLog:
		d.judgeFutureLog(t.Name, "transaction.state.log.replication.factor", "transaction.state.log.min.isr")
	case missing:
		d.report(Problem, "topic", t.Name, "it does not exist", "correct the name, or run semel topic create "+t.Name)
	case t.Err != nil:
		d.unknown("topic", t.Name, t.Err, "Describe on the topic")
	default:
		s, err := d.settings(ctx, d.kafka.Any(), topicResource, t.Name)
		if err != nil {
			d.unknown("settings", t.Name, err, "DescribeConfigs on the topic")
			d.judgeHealth(t, 1)
			return
		}
		d.topicSettings[t.Name] = s
		d.judgeTopic(t, s)
	}
}

// judgeFutureLog judges an internal topic, which Kafka makes on first use, by what it would be made with.
func (d *doctor) judgeFutureLog(topic, replicasSetting, minISRSetting string) {
	subject := topic + " (not made yet)"
	replicas, err1 := d.brokerSettings.number(replicasSetting)
	minISR, err2 := d.brokerSettings.number(minISRSetting)
	switch err := errors.Join(err1, err2); {
	case err != nil:
		d.unknown("replication", subject, err, "")
	case replicas > int64(len(d.cluster.Brokers)):
		d.report(Problem, "replication", subject, fmt.Sprintf("it needs %d brokers, and %d are live", replicas, len(d.cluster.Brokers)),
			"start more brokers, or lower "+replicasSetting)
	default:
		d.judgeReplication(subject, replicas, minISR, fmt.Sprintf("set %s=3 and %s=2 on the brokers", replicasSetting, minISRSetting))
	}
}

func (d *doctor) judgeTopic(t Topic, s settings) {
	replicas := math.MaxInt32
	for _, p := range t.Partitions {
		replicas = min(replicas, len(p.Replicas))
	}
	minISR, err := s.number("min.insync.replicas")
	if err != nil {
		d.unknown("replication", t.Name, err, "")
	} else {
		d.judgeReplication(t.Name, int64(replicas), minISR, "keep 3 replicas (kafka-reassign-partitions.sh), and set min.insync.replicas=2 on the topic")
	}
	d.judgeHealth(t, int(minISR))

	switch setting := "unclean.leader.election.enable"; s[setting] {
	case "false":
		d.report(OK, "unclean election", t.Name, "off", "")
	case "true":
		d.report(Problem, "unclean election", t.Name, "on: a replica that lacks committed records can become leader", "set "+setting+"=false on the topic")
	default:
		d.unknown("unclean election", t.Name, errors.New("the broker does not show "+setting), "")
	}
}

func (d *doctor) judgeReplication(subject string, replicas, minISR int64, fix string) {
	switch detail := fmt.Sprintf("replicas %d, min.insync.replicas %d", replicas, minISR); {
	case min(replicas, minISR) < 2:
		d.report(Problem, "replication", subject, detail+": losing one broker can lose committed records", fix)
	case minISR >= replicas:
		d.report(Warning, "replication", subject, detail+": writes stop while any replica is down", fix)
	default:
		d.report(OK, "replication", subject, detail, "")
	}
}

func (d *doctor) judgeHealth(t Topic, minISR int) {
	const fix = "bring back the brokers that hold them; semel topic list --json shows which"
	var stuck, behind int
	for _, p := range t.Partitions {
		if p.Leader < 0 || len(p.ISR) < min(minISR, len(p.Replicas)) {
			stuck++
		} else if len(p.ISR) < len(p.Replicas) {
			behind++
		}
	}
	switch {
	case stuck > 0:
		d.report(Problem, "in sync", t.Name, fmt.Sprintf("%d of %d partitions lack a leader or enough replicas to take writes", stuck, len(t.Partitions)), fix)
	case behind > 0:
		d.report(Warning, "in sync", t.Name, fmt.Sprintf("%d of %d partitions have a replica out of sync", behind, len(t.Partitions)), fix)
	default:
		d.report(OK, "in sync", t.Name, "every replica", "")
	}
}

func (d *doctor) checkRetention(ctx context.Context, lags []Lag) {
	for len(lags) > 0 {
		n := 1
		for n < len(lags) && lags[n].Topic == lags[0].Topic {
			n++
		}
		before, topic := len(d.findings), lags[0].Topic
		if err := d.judgeRetention(ctx, topic, lags[:n]); err != nil {
			d.unknown("retention", topic, err, "Describe and DescribeConfigs on the topic")
		} else if len(d.findings) == before {
			d.report(OK, "retention", topic, "no unread record is near deletion", "")
		}
		lags = lags[n:]
	}
}

func (d *doctor) judgeRetention(ctx context.Context, topic string, lags []Lag) error {
	s := d.topicSettings[topic]
	keepMs, err1 := s.number("retention.ms")
	keepBytes, err2 := s.number("retention.bytes")
	if err1 != nil || err2 != nil {
		return errors.New("the topic's retention could not be read")
	}
	if !strings.Contains(s["cleanup.policy"], "delete") {
		keepMs, keepBytes = -1, -1
	}
	young, err := d.firstYoung(ctx, lags, keepMs)
	if err != nil {
		return err
	}
	for _, l := range lags {
		// An idle partition may end in a marker that the group never commits past.
		next, behind := max(l.Committed, l.Oldest), l.Lag > 1
		switch first, asked := young[l.place()]; {
		case l.Committed >= 0 && l.Committed < l.Oldest:
			d.report(Problem, "retention", l.place().String(), fmt.Sprintf("offsets %d to %d were deleted unread", l.Committed, l.Oldest-1),
				"recover them from their source, then move the group's offset on")
		case l.Committed > l.HighWatermark:
			d.report(Problem, "retention", l.place().String(), fmt.Sprintf("the group is at offset %d, but the log ends at %d", l.Committed, l.HighWatermark),
				"find out why the log was truncated or made again, then reset the group's offset")
		case behind && asked && (first < 0 || next < first):
			d.report(Warning, "retention", l.place().String(), "unread records have used up half of retention.ms", "catch up, or raise retention.ms")
		case behind && keepBytes >= 0 && l.Oldest > 0 && l.Lag > (l.HighWatermark-l.Oldest)/2:
			d.report(Warning, "retention", l.place().String(), "over half of a log that retention.bytes limits is unread", "catch up, or raise retention.bytes")
		}
	}
	return nil
}

// firstYoung returns the offset of each partition's first record that has half of its time left.
func (d *doctor) firstYoung(ctx context.Context, lags []Lag, keepMs int64) (map[semel.TopicPartition]int64, error) {
	var partitions []semel.TopicPartition
	for _, l := range lags {
		if l.HighWatermark < 0 {
			return nil, fmt.Errorf("%v: %s", l.place(), l.Unknown)
		}
		if keepMs >= 0 {
			partitions = append(partitions, l.place())
		}
	}
	ctx, cancel := d.briefly(ctx)
	defer cancel()
	return d.ListOffsets(ctx, AtTime(time.UnixMilli(time.Now().UnixMilli()-keepMs/2)), partitions...)
}
