package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel/semel"
	"github.com/semel/semel/admin"
	"github.com/semel/semel/consumer"
)

// A consuming is one run of "semel consume".
type consuming struct {
	*app
	printer        printer
	topic, group   string
	partition      *int32
	from           string
	isolation      string
	follow, theLog bool
}

func (a *app) consume() *cobra.Command {
	cmd := &cobra.Command{
		Use: "consume", Short: "Print a topic's records",
		Long: "Print a topic's committed records, one a line, and stop at its end.\n" +
			"Control characters are escaped; --json and --raw keep every byte.",
		Example: "  semel consume --topic payments --follow\n  semel consume --topic payments --partition 0 --from 1200 --show-transactions",
	}
	c, flags := &consuming{app: a}, cmd.Flags()
	flags.StringVarP(&c.topic, "topic", "t", "", "the `topic`")
	partition := flags.Int32("partition", 0, "only the partition with this `number`")
	flags.StringVarP(&c.group, "group", "g", "", "join this `group`, start at its offsets and commit what is printed")
	flags.StringVar(&c.from, "from", "oldest", "`where` to start: oldest, newest, an RFC 3339 time or, with --partition, an offset")
	flags.StringVar(&c.isolation, "isolation-level", "read_committed", "the `level`: read_committed or read_uncommitted")
	flags.BoolVarP(&c.follow, "follow", "f", false, "wait for new records until interrupted")
	flags.BoolVar(&c.theLog, "show-transactions", false, "print aborted and unstable records and markers too, each with its status")
	flags.Uint64VarP(&c.printer.left, "max-messages", "n", 0, "stop after this `number` of records")
	flags.StringVar(&c.printer.separator, "key-separator", "", "print the key and this `text` before each value")
	flags.BoolVar(&c.printer.raw, "raw", false, "do not escape; for files and pipes only")
	required(cmd, "topic")
	cmd.MarkFlagsMutuallyExclusive("group", "partition")
	for _, other := range []string{"group", "follow", "isolation-level"} {
		cmd.MarkFlagsMutuallyExclusive("show-transactions", other)
	}
	return a.action(cmd, func(ctx context.Context, _ []string) error {
		if c.printer.raw && isTerminal(a.out) {
			return usage("--raw would let records control this terminal; redirect the output")
		}
		c.partition = ifSet(cmd, "partition", partition)
		c.printer.out, c.printer.json, c.printer.left = bufio.NewWriter(a.out), a.json, cmp.Or(c.printer.left, math.MaxUint64)
		from, err := c.start()
		if err != nil {
			return err
		}
		if c.theLog {
			err = a.withAdmin(ctx, func(client *admin.Client) error { return c.readLog(ctx, client, from) })
		} else {
			err = c.read(ctx, from)
		}
		return cmp.Or(err, c.printer.out.Flush())
	})
}

// A start is --from, as each way of reading takes it.
type start struct {
	consumer consumer.Start
	place    admin.Place
	offset   *int64
}

func (c *consuming) start() (start, error) {
	t, timeErr := time.Parse(time.RFC3339, c.from)
	offset, offsetErr := strconv.ParseInt(c.from, 10, 64)
	switch {
	case c.from == "oldest":
		return start{consumer: consumer.Oldest, place: admin.Oldest}, nil
	case c.from == "newest":
		return start{consumer: consumer.Newest, place: admin.LastStable}, nil
	case timeErr == nil:
		return start{consumer: consumer.AtTime(t), place: admin.AtTime(t)}, nil
	case offsetErr == nil && offset >= 0 && c.partition != nil:
		return start{place: admin.Oldest, offset: &offset}, nil
	}
	return start{}, usage(fmt.Sprintf("--from is oldest, newest, a time such as 2026-01-31T08:00:00Z or, with --partition, an offset; not %q", c.from))
}

func (c *consuming) pinned() []semel.TopicPartition {
	if c.partition == nil {
		return nil
	}
	return []semel.TopicPartition{{Topic: c.topic, Partition: *c.partition}}
}

func (c *consuming) read(ctx context.Context, from start) error {
	config := consumer.Config{Group: c.group, Partitions: c.pinned(), Start: from.consumer, StopAtEnd: !c.follow, ReuseBuffers: true}
	if config.ReadUncommitted = c.isolation == "read_uncommitted"; !config.ReadUncommitted && c.isolation != "read_committed" {
		return usage(fmt.Sprintf("--isolation-level is read_committed or read_uncommitted, not %q", c.isolation))
	}
	if c.partition == nil {
		config.Topics = []string{c.topic}
	}
	if c.group != "" {
		config.Commits = consumer.Manual
	}
	if from.offset != nil {
		config.LoadOffsets = func(context.Context, []semel.TopicPartition) (semel.Offsets, error) {
			return semel.Offsets{config.Partitions[0]: {Offset: *from.offset}}, nil
		}
	}
	client, err := ask(ctx, c.app, func(ctx context.Context) (*consumer.Consumer, error) { return consumer.New(ctx, c.cluster, config) })
	if err != nil {
		return err
	}
	for err == nil && c.printer.left > 0 {
		err = c.printBatch(ctx, client)
	}
	if errors.Is(err, io.EOF) || c.follow && ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil
	}
	return errors.Join(err, c.finish(ctx, client.Close))
}

// printBatch commits only what has left this process.
func (c *consuming) printBatch(ctx context.Context, client *consumer.Consumer) error {
	batch, err := client.Poll(ctx)
	if lost, ok := errors.AsType[*consumer.LostError](err); ok { // whose advice is for programs
		return fmt.Errorf("%v cannot be read from offset %d; the nearest that can is %d", lost.TopicPartition, lost.Position, lost.Resume)
	}
	if err != nil {
		return err
	}
	whole, printed := uint64(batch.Len()) <= c.printer.left, semel.Offsets{}
	for r := range batch.All() {
		if err := c.printer.print(admin.Entry{Record: r}); err != nil {
			return err
		}
		if !whole {
			printed[semel.TopicPartition{Topic: r.Topic, Partition: r.Partition}] = semel.Position{Offset: r.Offset + 1}
		}
		if c.printer.left == 0 {
			break
		}
	}
	if err := c.printer.out.Flush(); err != nil || c.group == "" {
		return err
	}
	if whole {
		return c.finish(ctx, client.Commit)
	}
	return c.finish(ctx, func(ctx context.Context) error { return client.CommitOffsets(ctx, printed) })
}

func (c *consuming) readLog(ctx context.Context, client *admin.Client, from start) error {
	partitions := c.pinned()
	offsets, err := ask(ctx, c.app, func(ctx context.Context) (_ map[semel.TopicPartition]int64, err error) {
		if partitions == nil {
			if partitions, err = client.Partitions(ctx, c.topic); err != nil {
				return nil, err
			}
		}
		return client.ListOffsets(ctx, from.place, partitions...)
	})
	if err != nil {
		return err
	}
	for _, tp := range partitions {
		offset := *cmp.Or(from.offset, new(offsets[tp]))
		if offset < 0 { // nothing is as late as the time asked for
			continue
		}
		for entry, err := range client.ReadLog(ctx, tp, offset) {
			if err == nil {
				err = c.printer.print(entry)
			}
			if err != nil || c.printer.left == 0 {
				return errors.Join(err, c.printer.out.Flush())
			}
		}
	}
	return nil
}
