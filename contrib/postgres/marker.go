package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/semel/semel"
	"github.com/semel/semel/admin"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

// ErrInDoubt stops a relay that cannot go on without risking a duplicate or a loss, because
// Kafka and the database disagree about what was published. The error says what to do.
var ErrInDoubt = errors.New("the outbox is in doubt")

// A marker is a record in a compacted topic that commits with each batch and has its number.
// Unlike a group's offset, it never expires.
const (
	markerKey    = "batch"
	markerFormat = "1 %s %d %x" // the format's version, the outbox, the batch, its fingerprint
	probeKey     = "probe"
)

func marker(topic, outbox string, batch int64, rows []entry) semel.Message {
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i] = row.id
	}
	value := fmt.Appendf(nil, markerFormat, outbox, batch, fingerprint(ids))
	return semel.Message{Topic: topic, Partition: semel.At(0), Key: []byte(markerKey), Value: value}
}

// fingerprint tells attempts at one batch apart, as a restored database may remember one that was aborted.
func fingerprint(ids []int64) uint32 {
	var data []byte
	for _, id := range ids {
		data = binary.BigEndian.AppendUint64(data, uint64(id))
	}
	return crc32.ChecksumIEEE(data)
}

// judge says whether the pending batch was published, given the last marker, which may be nil.
func (l *lease) judge(topic string, last []byte) (published bool, err error) {
	var outbox string
	var batch int64
	var rows uint32
	_, unreadable := fmt.Sscanf(string(last), markerFormat, &outbox, &batch, &rows)
	var problem string
	switch {
	case last == nil && l.pending == nil:
		return false, nil
	case last == nil:
		return false, fmt.Errorf("%w: a relay stopped while it published %d rows, and topic %q has lost the marker that tells "+
			"whether it finished; see if Kafka has the rows in semel_relay.pending, and call Resolve", ErrInDoubt, len(l.pending), topic)
	case unreadable != nil || outbox != l.outbox:
		problem = "it is another outbox's, and each needs its own RelayConfig.ID"
	case batch == l.published:
		return false, nil
	case batch == l.published+1 && l.pending != nil && rows == fingerprint(l.pending):
		return true, nil
	case batch < l.published:
		problem = "Kafka has lost records that it had committed"
	default:
		problem = "the database has gone back in time, and may hold rows that are already published"
	}
	return false, fmt.Errorf("%w: outbox %s has published %d batches, but the marker in topic %q is %.80q: %s; "+
		"to go on regardless, delete that topic", ErrInDoubt, l.outbox, l.published, topic, last, problem)
}

// ensureTopic looks first, so that only a missing topic needs the right to create.
func ensureTopic(ctx context.Context, cluster semel.Cluster, topic string) error {
	cluster.AutoCreateTopics = false // the broker's would not be compacted
	client, err := admin.New(ctx, cluster)
	if err != nil {
		return err
	}
	defer client.Close()
	found, err := client.Metadata(ctx, topic)
	if err == nil && len(found.Topics) == 1 && errors.Is(found.Topics[0].Err, protocol.ErrUnknownTopicOrPartition) {
		err = client.CreateTopics(ctx, admin.TopicSpec{
			Name: topic, Partitions: 1, ReplicationFactor: int16(min(3, len(found.Brokers))), // a broker's default is one
			Configs: map[string]string{"cleanup.policy": "compact", "segment.bytes": "4194304", "unclean.leader.election.enable": "false"},
		})
	}
	if errors.Is(err, protocol.ErrTopicAlreadyExists) {
		return nil
	}
	return err
}

// lastMarker reads up to a record of its own, which comes after all that earlier relays wrote.
// The partition's reported end could still be short of their last commit.
func lastMarker(ctx context.Context, cluster semel.Cluster, output *txn.Producer, topic string) ([]byte, error) {
	var probe producer.Delivery
	err := output.Do(ctx, func(tx *txn.Tx) (err error) {
		probe, err = tx.Send(ctx, semel.Message{Topic: topic, Partition: semel.At(0), Key: []byte(probeKey), Value: []byte{}})
		return err
	})
	if err != nil {
		return nil, err
	}
	end, err := probe.Wait(ctx)
	if err != nil {
		return nil, err
	}
	if end.Offset < 0 {
		return nil, errNoOffset
	}
	input, err := consumer.New(ctx, cluster, consumer.Config{Partitions: []semel.TopicPartition{{Topic: topic}}})
	if err != nil {
		return nil, err
	}
	defer tidy(ctx, input.Close)
	var last []byte
	for {
		batch, err := input.Poll(ctx)
		if err != nil {
			return nil, err
		}
		for r := range batch.All() {
			if r.Offset >= end.Offset {
				return last, nil
			}
			if string(r.Key) == markerKey {
				last = r.Value
			}
		}
	}
}

var errNoOffset = errors.New("the broker did not say where it stored a record")
