package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel/semel/admin"
)

func groupFlags(cmd *cobra.Command) (group *string, topics *[]string) {
	return cmd.Flags().StringP("group", "g", "", "the consumer `group`"),
		cmd.Flags().StringSliceP("topic", "t", nil, "the `topics` (default: those where the group has offsets)")
}

func (a *app) lag() *cobra.Command {
	cmd := &cobra.Command{
		Use: "lag", Short: "Show how far a group is behind, and which transaction holds it back",
		Long: "Show, for each partition, the committed offset, the last stable offset and the high watermark.\n" +
			"Where an open transaction keeps read_committed readers from the end, show whose it is and how old.",
		Example: "  semel lag --group billing --watch",
	}
	group, topics := groupFlags(cmd)
	cmd.MarkFlagsOneRequired("group", "topic")
	watch := cmd.Flags().BoolP("watch", "w", false, "keep the report current until interrupted")
	interval := cmd.Flags().Duration("interval", 2*time.Second, "the pause between reports, with --watch")
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, _ []string) error {
		if *interval <= 0 {
			return usage("--interval must be positive")
		}
		for first := true; ; first = false {
			lags, err := ask(ctx, a, func(ctx context.Context) ([]admin.Lag, error) { return c.Lag(ctx, *group, *topics...) })
			switch {
			case err != nil && first:
				return err
			case err != nil && ctx.Err() == nil: // a watch outlasts an outage
				a.note(timestamp(time.Now()) + " " + err.Error())
			case err == nil:
				if err := a.showLag(lags, *watch); err != nil || !*watch {
					return err
				}
			}
			select {
			case <-time.After(*interval):
			case <-ctx.Done():
				return nil
			}
		}
	})
}

func (a *app) showLag(lags []admin.Lag, watch bool) error {
	if watch && !a.json {
		if isTerminal(a.out) {
			fmt.Fprint(a.out, clearScreen)
		}
		fmt.Fprintln(a.out, timestamp(time.Now()))
	}
	err := show(a, lags, "TOPIC,PARTITION,COMMITTED,STABLE,HIGH-WATERMARK,LAG,HELD-FOR,HELD-BY", func(l admin.Lag) []string {
		heldFor, heldBy := holder(l)
		return []string{l.Topic, number(l.Partition), number(l.Committed), number(l.LastStable), number(l.HighWatermark), number(l.Lag), heldFor, heldBy}
	})
	for _, l := range lags {
		if l.Holder != nil && l.Holder.Hanging && !a.json {
			a.note(fmt.Sprintf("No coordinator that you can see will end it: semel txn abort --topic %s --partition %d --start-offset %d", l.Topic, l.Partition, l.Holder.StartOffset))
		}
	}
	return err
}

func holder(l admin.Lag) (heldFor, heldBy string) {
	t := l.Holder
	switch {
	case l.Unknown != "":
		return "", "unknown: " + l.Unknown
	case t == nil:
		return "", ""
	case t.TransactionalID == "":
		return age(t.Since), fmt.Sprintf("producer %d (hanging)", t.ProducerID)
	case t.Hanging:
		return age(t.Since), t.TransactionalID + " (hanging)"
	}
	return age(t.Since), t.TransactionalID
}
