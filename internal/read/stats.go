package read

import (
	"fmt"
	"log/slog"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/group"
)

// Stats is a snapshot of a consumer. The counts run from its start.
type Stats struct {
	Records       int64 // delivered by Poll
	FetchedBytes  int64 // of fetch responses
	BufferedBytes int   // held now for records that are yet to be delivered
	Commits       int64 // of offsets, outside transactions
	Rebalances    int64 // generations, or member epochs, joined
	Losses        int64 // times that partitions were lost rather than revoked
	Partitions    []PartitionStats
}

// PartitionStats describes an assigned partition as of its last fetch. What is unknown is -1.
type PartitionStats struct {
	semel.TopicPartition
	Position      int64 // the next offset to deliver
	LastStable    int64
	HighWatermark int64
	Lag           int64 // from Position to the end that this consumer may read
	Unstable      int64 // from LastStable to HighWatermark: what open transactions hold back
	Paused        bool
}

// Stats returns a snapshot.
func (c *Consumer) Stats() Stats {
	c.mu.Lock()
	defer c.unlock()
	stats := c.stats
	stats.BufferedBytes = c.memory()
	for _, tp := range group.Sorted(c.grants) {
		g := c.grants[tp]
		p := PartitionStats{TopicPartition: tp, Position: -1, LastStable: g.marks.LastStable, HighWatermark: g.marks.High, Lag: -1, Unstable: -1, Paused: g.paused}
		if g.located() {
			p.Position = g.position.Offset
		}
		if end := c.end(g); end >= 0 && g.located() {
			p.Lag = max(0, end-p.Position)
		}
		if p.LastStable >= 0 {
			p.Unstable = p.HighWatermark - p.LastStable
		}
		stats.Partitions = append(stats.Partitions, p)
	}
	return stats
}

func (c *Consumer) logStart() {
	config := &c.config
	attrs := []slog.Attr{
		slog.String("topics", abridged(topicsOf(config.Topics, config.Partitions))),
		slog.Bool("read_uncommitted", config.ReadUncommitted), slog.Int("buffer_bytes", config.BufferBytes),
	}
	if config.Pattern != nil {
		attrs = append(attrs, slog.String("pattern", config.Pattern.String()))
	}
	if config.Group != "" {
		attrs = append(attrs, slog.String("group", config.Group), slog.String("instance_id", config.InstanceID),
			slog.String("commits", [...]string{"auto", "manual", "in transaction"}[config.Commits]),
			slog.String("protocol", [...]string{"classic", "KIP-848"}[config.Protocol]), slog.String("assignors", abridged(config.Assignors)),
			slog.Duration("session_timeout", config.SessionTimeout), slog.Duration("max_poll_interval", config.MaxPollInterval))
	}
	if !c.options.Quiet {
		c.client.Log.LogAttrs(c.life, slog.LevelInfo, "kafka: consumer started", attrs...)
	}
}

func (c *Consumer) logChange(message string, partitions []semel.TopicPartition) {
	if len(partitions) > 0 && !c.options.Quiet {
		c.inform(message, slog.String("group", c.config.Group), slog.Int("generation", int(c.state.Generation)), partitionsAttr(partitions))
	}
}

func partitionsAttr(partitions []semel.TopicPartition) slog.Attr {
	return slog.String("partitions", abridged(partitions))
}

func abridged[T any](list []T) string {
	const shown = 24
	if len(list) > shown {
		return fmt.Sprintf("%v and %d more", list[:shown], len(list)-shown)
	}
	return fmt.Sprint(list)
}
