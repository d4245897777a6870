package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel/semel/admin"
)

func (a *app) topicCreate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME...", Short: "Create topics", Args: cobra.MinimumNArgs(1),
		Example: "  semel topic create payments --partitions 12 --replication-factor 3 --set min.insync.replicas=2",
	}
	spec := admin.TopicSpec{Configs: map[string]string{}}
	cmd.Flags().Int32Var(&spec.Partitions, "partitions", 0, "the `number` of partitions (default: the broker's)")
	cmd.Flags().Int16Var(&spec.ReplicationFactor, "replication-factor", 0, "the `number` of replicas (default: the broker's)")
	settings := cmd.Flags().StringArray("set", nil, "a topic setting, as `name=value`; may be repeated")
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, names []string) error {
		configs, err := pairs("set", *settings)
		if err != nil {
			return err
		}
		for _, config := range configs {
			spec.Configs[config.Key] = string(config.Value)
		}
		var specs []admin.TopicSpec
		for _, spec.Name = range names {
			specs = append(specs, spec)
		}
		if err := a.wait(ctx, func(ctx context.Context) error { return c.CreateTopics(ctx, specs...) }); err != nil {
			return err
		}
		return a.showTopics(ctx, c, names, true)
	})
}

func (a *app) topicList() *cobra.Command {
	cmd := &cobra.Command{Use: "list [NAME...]", Short: "List topics", Args: cobra.ArbitraryArgs}
	internal := cmd.Flags().Bool("internal", false, "include Kafka's own topics")
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, names []string) error {
		if len(names) == 0 {
			names = nil // every topic
		}
		return a.showTopics(ctx, c, names, *internal || names != nil)
	})
}

func (a *app) showTopics(ctx context.Context, c *admin.Client, names []string, internal bool) error {
	m, err := ask(ctx, a, func(ctx context.Context) (admin.Metadata, error) { return c.Metadata(ctx, names...) })
	if err != nil {
		return err
	}
	for _, t := range m.Topics {
		if t.Err != nil {
			return t.Err
		}
	}
	topics := slices.DeleteFunc(m.Topics, func(t admin.Topic) bool { return t.Internal && !internal })
	return show(a, topics, "TOPIC,PARTITIONS,REPLICAS,OUT-OF-SYNC,ID", func(t admin.Topic) []string {
		var replicas, behind int
		for _, p := range t.Partitions {
			replicas = max(replicas, len(p.Replicas))
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				behind++
			}
		}
		return []string{t.Name, number(len(t.Partitions)), number(replicas), number(behind), t.ID}
	})
}

func (a *app) topicDelete() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME...", Short: "Delete topics and their records", Args: cobra.MinimumNArgs(1)}
	yes := yesFlag(cmd)
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, names []string) error {
		var partitions int
		err := a.wait(ctx, func(ctx context.Context) error {
			all, err := c.Partitions(ctx, names...)
			partitions = len(all)
			return err
		})
		if err != nil {
			return err
		}
		plan := fmt.Sprintf("delete %s, with every record in their %d partitions, for good", strings.Join(names, ", "), partitions)
		return a.change(ctx, *yes, plan, func(ctx context.Context) error { return c.DeleteTopics(ctx, names...) })
	})
}
