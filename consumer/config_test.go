package consumer_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
)

func TestNewNamesTheBadSettingBeforeItConnects(t *testing.T) {
	topics, partitions := []string{"in"}, []semel.TopicPartition{{Topic: "in"}}
	load := func(context.Context, []semel.TopicPartition) (semel.Offsets, error) { return nil, nil }
	cluster := semel.Cluster{Brokers: []string{"broker.invalid"}, Dial: func(context.Context, string, string) (net.Conn, error) {
		t.Error("it dialled")
		return nil, errors.New("no network")
	}}
	for want, config := range map[string]consumer.Config{
		"nothing to read":            {Group: "g"},
		"not a topic name":           {Topics: []string{"a b"}},
		"is negative":                {Partitions: []semel.TopicPartition{{Topic: "in", Partition: -1}}},
		"cannot be combined":         {Topics: topics, Partitions: partitions},
		"at most 32767 bytes":        {Topics: topics, Group: strings.Repeat("g", 40_000)},
		"Start is none":              {Topics: topics, Start: -9},
		"Commits is none":            {Topics: topics, Commits: 9},
		"Protocol is neither":        {Topics: topics, Group: "g", Protocol: 9},
		"needs a Group to commit to": {Topics: topics, Commits: consumer.InTransaction},
		"LoadOffsets":                {Topics: topics, Group: "g", Commits: consumer.InTransaction, LoadOffsets: load},
		"AutoCommitInterval needs":   {Topics: topics, Group: "g", Commits: consumer.Manual, AutoCommitInterval: time.Second},
		"are for members of a group": {Partitions: partitions, Group: "g", InstanceID: "a"},
		"in place of Assignors":      {Topics: topics, Group: "g", Protocol: consumer.KIP848, Assignors: []consumer.Assignor{consumer.Range}},
		"sets HeartbeatInterval":     {Topics: topics, Group: "g", Protocol: consumer.KIP848, HeartbeatInterval: time.Second},
		"ServerAssignor needs":       {Topics: topics, Group: "g", ServerAssignor: "range"},
		`but has "sticky"`:           {Topics: topics, Group: "g", Assignors: []consumer.Assignor{"sticky"}},
		"MaxPollRecords is negative": {Topics: topics, MaxPollRecords: -1},
		"mind the unit":              {Topics: topics, Group: "g", SessionTimeout: 45_000},
		"less than SessionTimeout":   {Topics: topics, Group: "g", HeartbeatInterval: time.Minute},
		"FetchMinBytes must not":     {Topics: topics, FetchMinBytes: 2000, BufferBytes: 1000},
	} {
		_, err := consumer.New(t.Context(), cluster, config)
		require.ErrorContains(t, err, want)
	}
}
