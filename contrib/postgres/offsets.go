package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/semel/semel"
)

// load waits out an outage, as Poll would otherwise report it.
func (k *sink) load(ctx context.Context, partitions []semel.TopicPartition) (semel.Offsets, error) {
	var topics []string
	var numbers []int32
	for _, tp := range partitions {
		topics, numbers = append(topics, tp.Topic), append(numbers, tp.Partition)
	}
	if err := k.identify(ctx, topics); err != nil {
		return nil, err
	}
	for {
		offsets, err := k.readOffsets(ctx, topics, numbers)
		if err == nil {
			for _, tp := range partitions {
				delete(k.stored, tp)
			}
			maps.Copy(k.stored, offsets)
			return offsets, nil
		}
		if ctx.Err() != nil || !passing(err) {
			return nil, fmt.Errorf("reading the stored offsets: %w", err)
		}
		k.backoff.failed(ctx, "postgres: the sink cannot read its offsets; retrying", err)
	}
}

// identify learns the topics' IDs. Kafka deletes a group's offsets with their topic, but those in
// the database would live on, and skip the first records of the next topic with that name.
func (k *sink) identify(ctx context.Context, topics []string) error {
	if k.reading.SkipLost { // the consumer may pass to a new topic at any time
		return nil
	}
	found, err := k.kafka.Metadata(ctx, slices.Compact(slices.Sorted(slices.Values(topics)))...)
	for _, t := range found.Topics {
		if t.Err == nil {
			k.topicIDs[t.Name] = t.ID
		}
	}
	return err
}

func (k *sink) readOffsets(ctx context.Context, topics []string, numbers []int32) (semel.Offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	rows, _ := k.pool.Query(ctx, k.sql(`SELECT topic, partition, next_offset, leader_epoch, topic_id FROM {schema}.semel_offsets
		WHERE group_id = $1 AND (topic, partition) IN (SELECT * FROM unnest($2::text[], $3::integer[]))`), k.reading.Group, topics, numbers)
	defer rows.Close()
	offsets := semel.Offsets{}
	for rows.Next() {
		var tp semel.TopicPartition
		var position semel.Position
		var epoch int32
		var topicID string
		if err := rows.Scan(&tp.Topic, &tp.Partition, &position.Offset, &epoch, &topicID); err != nil {
			return nil, err
		}
		if now := k.topicIDs[tp.Topic]; now != "" && topicID != "" && now != topicID {
			return nil, fmt.Errorf("topic %q was deleted and made again, or this is another cluster: "+
				"to read it from its start, delete its rows from semel_offsets", tp.Topic)
		}
		offsets[tp] = position.WithLeaderEpoch(epoch)
	}
	return offsets, rows.Err()
}

var errOvertaken = errors.New("the stored offsets have moved")

// moveOffsets is the fence: an offset moves only from where this instance last saw it. Of
// two transactions with the same records, the second waits for the first and is refused.
func (k *sink) moveOffsets(ctx context.Context, tx pgx.Tx, to semel.Offsets) error {
	var statements pgx.Batch
	statements.Queue(`SELECT set_config('idle_in_transaction_session_timeout', $1, true)`, strconv.FormatInt(k.timeout.Milliseconds(), 10))
	// A commit that a crash undid would be missed until the partition's next record.
	statements.Queue(`SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`)
	insert := k.sql(`INSERT INTO {schema}.semel_offsets VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`)
	update := k.sql(`UPDATE {schema}.semel_offsets SET next_offset = $4, leader_epoch = $5, topic_id = $6
		WHERE (group_id, topic, partition, next_offset) = ($1, $2, $3, $7)`)
	for _, tp := range slices.SortedFunc(maps.Keys(to), semel.TopicPartition.Compare) { // one order, so no deadlock
		next, topicID := to[tp], k.topicIDs[tp.Topic]
		if from, known := k.stored[tp]; known {
			statements.Queue(update, k.reading.Group, tp.Topic, tp.Partition, next.Offset, next.LeaderEpoch(), topicID, from.Offset).Exec(moved)
		} else {
			statements.Queue(insert, k.reading.Group, tp.Topic, tp.Partition, next.Offset, next.LeaderEpoch(), topicID).Exec(moved)
		}
	}
	return tx.SendBatch(ctx, &statements).Close()
}

func moved(result pgconn.CommandTag) error {
	if result.RowsAffected() == 0 {
		return errOvertaken
	}
	return nil
}
