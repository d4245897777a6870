package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel/semel/admin"
)

func (a *app) txnList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List transactional IDs", Example: "  semel txn list --state Ongoing --duration-filter 60000"}
	var filter admin.Filter
	cmd.Flags().StringVar(&filter.Pattern, "transactional-id-pattern", "", "only IDs that this `regexp` matches in full")
	cmd.Flags().StringSliceVar(&filter.States, "state", nil, "only IDs in these `states`, such as Ongoing")
	olderThan := cmd.Flags().Int32("duration-filter", 0, "only IDs whose latest transaction began more than these `milliseconds` ago")
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, _ []string) error {
		filter.OlderThan = time.Duration(*olderThan) * time.Millisecond
		listed, err := ask(ctx, a, func(ctx context.Context) ([]admin.Listing, error) { return c.ListTransactions(ctx, filter) })
		if err != nil {
			return err
		}
		return show(a, listed, listingHeadings, listingRow)
	})
}

const listingHeadings = "TRANSACTIONAL-ID,COORDINATOR,PRODUCER-ID,STATE"

func listingRow(l admin.Listing) []string {
	return []string{l.ID, number(l.Coordinator), number(l.ProducerID), l.State}
}

func idFlag(cmd *cobra.Command) *string {
	defer required(cmd, "transactional-id")
	return cmd.Flags().String("transactional-id", "", "the transactional `ID`")
}

func yesFlag(cmd *cobra.Command) *bool { return cmd.Flags().BoolP("yes", "y", false, "do not ask") }

func (a *app) describe(ctx context.Context, c *admin.Client, id string) (admin.Transaction, error) {
	return ask(ctx, a, func(ctx context.Context) (admin.Transaction, error) { return c.DescribeTransaction(ctx, id) })
}

func (a *app) txnDescribe() *cobra.Command {
	cmd := &cobra.Command{Use: "describe", Short: "Show a transactional ID and its latest transaction", Example: "  semel txn describe --transactional-id billing-0"}
	id := idFlag(cmd)
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, _ []string) error {
		t, err := a.describe(ctx, c, *id)
		if err != nil {
			return err
		}
		described := describedTransaction{t, []jsonPartition{}}
		for _, tp := range t.Partitions {
			described.Partitions = append(described.Partitions, jsonPartition(tp))
		}
		return show(a, []describedTransaction{described}, listingHeadings+",EPOCH,TIMEOUT,STARTED,OPEN-FOR,PARTITIONS", func(describedTransaction) []string {
			openFor := age(t.Started)
			if strings.HasPrefix(t.State, "Complete") {
				openFor = ""
			}
			timeout := time.Duration(t.TimeoutMs) * time.Millisecond
			return append(listingRow(t.Listing), number(t.ProducerEpoch), timeout.String(), timestamp(t.Started), openFor, partitionList(t))
		})
	})
}

// A describedTransaction spells the JSON names in its partitions like all the others.
type describedTransaction struct {
	admin.Transaction
	Partitions []jsonPartition `json:"partitions"`
}

type jsonPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func partitionList(t admin.Transaction) string {
	var names []string
	for _, tp := range t.Partitions {
		names = append(names, tp.String())
	}
	return strings.Join(names, ",")
}

func (a *app) txnTerminate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "terminate", Aliases: []string{"forceTerminateTransaction"},
		Short:   "Abort a transactional ID's open transaction, and fence its producer",
		Example: "  semel txn terminate --transactional-id billing-0",
	}
	id, yes := idFlag(cmd), yesFlag(cmd)
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, _ []string) error {
		plan := fmt.Sprintf("fence the producer of %q, which must then be restarted, and abort any transaction that it has open or prepared", *id)
		switch t, err := a.describe(ctx, c, *id); {
		case err == nil:
			plan += fmt.Sprintf(" (now: %s, on [%s])", t.State, partitionList(t))
		case !tooOld(err):
			return err
		}
		return a.change(ctx, *yes, plan, func(ctx context.Context) error { return c.TerminateTransaction(ctx, *id) })
	})
}

// change does something destructive, once it is confirmed.
func (a *app) change(ctx context.Context, yes bool, plan string, do func(context.Context) error) error {
	if err := a.confirm(ctx, yes, plan); err != nil {
		return err
	}
	if err := a.wait(ctx, do); err != nil {
		return err
	}
	a.note("Done.")
	return nil
}
