package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel/semel/admin"
	"github.com/semel/semel/protocol"
)

func tooOld(err error) bool { return errors.Is(err, protocol.ErrUnsupportedVersion) }

// scopeFlags adds the flags that choose partitions. Call the result after they are parsed.
func scopeFlags(cmd *cobra.Command) func() admin.Scope {
	topics := cmd.Flags().StringSliceP("topic", "t", nil, "only these `topics`")
	partition := cmd.Flags().Int32("partition", 0, "only the partition with this `number`")
	broker := cmd.Flags().Int32("broker-id", 0, "ask the replicas on the broker with this `ID`, not the leaders")
	return func() admin.Scope {
		return admin.Scope{Topics: *topics, Partition: ifSet(cmd, "partition", partition), Broker: ifSet(cmd, "broker-id", broker)}
	}
}

const producerHeadings = "TOPIC,PARTITION,PRODUCER-ID,EPOCH,COORDINATOR-EPOCH,LAST-SEQUENCE,LAST-WRITE,START-OFFSET"

func producerRow(p admin.Producer) []string {
	return []string{
		p.Topic, number(p.Partition), number(p.ProducerID), number(p.ProducerEpoch),
		number(p.CoordinatorEpoch), number(p.LastSequence), timestamp(p.LastWrite), number(p.StartOffset),
	}
}

func (a *app) txnProducers() *cobra.Command {
	cmd := &cobra.Command{Use: "describe-producers", Short: "Show the producers that partitions know", Example: "  semel txn describe-producers --topic payments --partition 0"}
	scope := scopeFlags(cmd)
	required(cmd, "topic")
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, _ []string) error {
		producers, err := ask(ctx, a, func(ctx context.Context) ([]admin.Producer, error) { return c.Producers(ctx, scope()) })
		if err != nil {
			return err
		}
		return show(a, producers, producerHeadings, producerRow)
	})
}

func (a *app) txnFindHanging() *cobra.Command {
	cmd := &cobra.Command{
		Use: "find-hanging", Short: "Find transactions that no coordinator will end",
		Long:    "Find transactions that are open on a partition but that no coordinator will end.\nWithout flags it searches the whole cluster. It exits with 3 if it finds any.",
		Example: "  semel txn find-hanging --topic payments",
	}
	scope := scopeFlags(cmd)
	minutes := cmd.Flags().Uint16("max-transaction-timeout", 15, "pass over transactions that wrote within these `minutes`")
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, _ []string) error {
		all, err := ask(ctx, a, func(ctx context.Context) ([]admin.OpenTransaction, error) { return c.FindHanging(ctx, scope()) })
		if err != nil {
			return err
		}
		hanging := slices.DeleteFunc(all, func(t admin.OpenTransaction) bool {
			return *minutes > 0 && time.Since(t.LastWrite) < time.Duration(*minutes)*time.Minute
		})
		if young := len(all) - len(hanging); young > 0 {
			a.note(fmt.Sprintf("Passed over %d that wrote within %d minutes and may hang too; --max-transaction-timeout 0 shows them.", young, *minutes))
		}
		err = show(a, hanging, producerHeadings+",IDLE-FOR,TRANSACTIONAL-ID", func(t admin.OpenTransaction) []string {
			return append(producerRow(t.Producer), age(t.LastWrite), t.TransactionalID)
		})
		if err == nil && len(hanging) > 0 {
			err = exitError{fmt.Errorf("found %d hanging; end each with semel txn abort --topic … --partition … --start-offset …", len(hanging)), exitFound}
		}
		return err
	})
}

func (a *app) txnAbort() *cobra.Command {
	cmd := &cobra.Command{
		Use: "abort", Short: "Abort a hanging transaction on one partition",
		Long: "Abort a hanging transaction on one partition, named by its start offset or by its producer.\n" +
			"It refuses a transaction that its coordinator will still end; see terminate for that.",
		Example: "  semel txn abort --topic payments --partition 0 --start-offset 1200",
	}
	var p admin.Producer
	flags, yes := cmd.Flags(), yesFlag(cmd)
	flags.StringVarP(&p.Topic, "topic", "t", "", "the `topic`")
	flags.Int32Var(&p.Partition, "partition", 0, "the partition's `number`")
	flags.Int64Var(&p.StartOffset, "start-offset", -1, "the transaction's first `offset`")
	flags.Int64Var(&p.ProducerID, "producer-id", -1, "the producer's `ID`, in place of --start-offset")
	flags.Int16Var(&p.ProducerEpoch, "producer-epoch", -1, "the producer's `epoch`, with --producer-id")
	flags.Int32Var(&p.CoordinatorEpoch, "coordinator-epoch", -1, "the coordinator's `epoch`, with --producer-id")
	required(cmd, "topic", "partition")
	cmd.MarkFlagsOneRequired("start-offset", "producer-id")
	cmd.MarkFlagsMutuallyExclusive("start-offset", "producer-id")
	cmd.MarkFlagsRequiredTogether("producer-id", "producer-epoch", "coordinator-epoch")
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, _ []string) error {
		byProducer := flags.Changed("producer-id")
		switch t, err := ask(ctx, a, func(ctx context.Context) (admin.OpenTransaction, error) { return c.HangingAt(ctx, p) }); {
		case err != nil && (!byProducer || !tooOld(err)):
			return err
		case !byProducer:
			p = t.Producer
		}
		plan := fmt.Sprintf("abort producer %d's transaction on %s-%d: its records there will never be visible to read_committed, "+
			"even if the rest of it was committed", p.ProducerID, p.Topic, p.Partition)
		return a.change(ctx, *yes, plan, func(ctx context.Context) error { return c.AbortTransaction(ctx, p) })
	})
}
