package postgres

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/semel/semel"
)

func (k *sink) readOffsets(ctx context.Context, partitions []semel.TopicPartition) (semel.Offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	var topics []string
	var numbers []int32
	for _, tp := range partitions {
		topics, numbers = append(topics, tp.Topic), append(numbers, tp.Partition)
	}
	rows, _ := k.pool.Query(ctx, k.sql(`SELECT topic, partition, next_offset, leader_epoch FROM {schema}.semel_offsets
		WHERE group_id = $1 AND (topic, partition) IN (SELECT * FROM unnest($2::text[], $3::integer[]))`), k.group, topics, numbers)
	offsets := semel.Offsets{}
	for rows.Next() {
		var tp semel.TopicPartition
		var position semel.Position
		var epoch int32
		if rows.Scan(&tp.Topic, &tp.Partition, &position.Offset, &epoch) == nil {
			offsets[tp] = position.WithLeaderEpoch(epoch)
		}
	}
	return offsets, rows.Err()
}

var errOvertaken = errors.New("the stored offsets have moved")

// moveOffsets is the fence: an offset moves only from where this instance last saw it. Of
// two transactions with the same records, the second waits for the first and is refused.
func (k *sink) moveOffsets(ctx context.Context, tx pgx.Tx, to semel.Offsets) error {
	var statements pgx.Batch
	statements.Queue(`SELECT set_config('idle_in_transaction_session_timeout', $1, true)`, strconv.FormatInt(k.timeout.Milliseconds(), 10))
	move := k.sql(`INSERT INTO {schema}.semel_offsets AS stored VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (group_id, topic, partition) DO UPDATE SET next_offset = $4, leader_epoch = $5 WHERE stored.next_offset = $6`)
	for _, tp := range slices.SortedFunc(maps.Keys(to), semel.TopicPartition.Compare) { // one order, so no deadlock
		from, known := k.stored[tp]
		if !known {
			from.Offset = -1
		}
		statements.Queue(move, k.group, tp.Topic, tp.Partition, to[tp].Offset, to[tp].LeaderEpoch(), from.Offset).
			Exec(func(result pgconn.CommandTag) error {
				if result.RowsAffected() == 0 {
					return errOvertaken
				}
				return nil
			})
	}
	return tx.SendBatch(ctx, &statements).Close()
}
