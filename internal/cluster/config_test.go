package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
)

func TestBrokerAddresses(t *testing.T) {
	got, err := addresses([]string{"kafka", " kafka:1 ", "[::1]", "[::1]:2"})
	require.NoError(t, err)
	require.Equal(t, []string{"kafka:9092", "kafka:1", "[::1]:9092", "[::1]:2"}, got)

	for _, bad := range []string{"", ":9092", "a:1,b:2", "a,b", "a b", "PLAINTEXT://a:1", "a:0", "a:65536", "a:http", "::1", "user:hunter2@a:1"} {
		_, err := addresses([]string{"good", bad})
		require.ErrorContains(t, err, "Cluster.Brokers[1]", bad)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestBadClusterNamesTheSetting(t *testing.T) {
	_, err := New(semel.Cluster{})
	require.ErrorContains(t, err, "Cluster.Brokers is empty")
	for setting, config := range map[string]semel.Cluster{
		"ClientID":         {ClientID: strings.Repeat("x", MaxNameLength+1)},
		"SoftwareName":     {SoftwareName: "my app"},
		"DialTimeout":      {DialTimeout: -1},
		"RequestTimeout":   {RequestTimeout: -1},
		"IdleTimeout":      {IdleTimeout: -1},
		"MetadataInterval": {MetadataInterval: -1},
		"TopicTimeout":     {TopicTimeout: -1},
		"MaxResponseBytes": {MaxResponseBytes: -1},
		"MaxBackoff":       {MaxBackoff: -1},
		"Backoff":          {Backoff: time.Minute, MaxBackoff: time.Second},
	} {
		config.Brokers = []string{"kafka"}
		_, err := New(config)
		assert.ErrorContains(t, err, "Cluster."+setting)
	}
}

func TestCheckTopic(t *testing.T) {
	for _, good := range []string{"a", "...", "A.b_c-9", strings.Repeat("x", 249)} {
		assert.NoError(t, CheckTopic(good))
	}
	for _, bad := range []string{"", ".", "..", "a b", "a\n", "é", strings.Repeat("x", 250)} {
		assert.ErrorContains(t, CheckTopic(bad), "not a topic name", bad)
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	c := &Client{Config: semel.Cluster{Backoff: 10 * time.Millisecond, MaxBackoff: time.Second}}
	for failures, full := range map[int]time.Duration{1: 10 * time.Millisecond, 4: 80 * time.Millisecond, 1 << 30: time.Second} {
		pause := c.Backoff(failures)
		assert.LessOrEqual(t, pause, full)
		assert.GreaterOrEqual(t, pause, full*3/4)
	}
}
