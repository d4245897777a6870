package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/semel/semel"
	"github.com/semel/semel/admin"
	"github.com/semel/semel/producer"
)

// An app is one run of the command: its streams, and the flags that every subcommand has.
type app struct {
	in, out, log *os.File

	brokers, config, format string
	json                    bool
	timeout                 time.Duration

	started     bool // the arguments were accepted
	cluster     semel.Cluster
	partitioner producer.Partitioner
}

// kafkaFlags maps the flag names of Kafka's tools to ours.
var kafkaFlags = map[string]string{
	"bootstrap-server": "brokers",
	"command-config":   "config",
	"transactionalId":  "transactional-id",
}

func (a *app) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&a.brokers, "brokers", "b", "", "comma-separated `host:port` list (default $SEMEL_BROKERS)")
	flags.StringVarP(&a.config, "config", "c", "", "properties `file`, for brokers, TLS and SASL (default $SEMEL_CONFIG)")
	flags.StringVar(&a.format, "config-format", "", "the `client` that the file was written for: java or librdkafka (default $SEMEL_CONFIG_FORMAT, or java)")
	flags.BoolVar(&a.json, "json", false, "print JSON, for scripts")
	flags.DurationVar(&a.timeout, "timeout", time.Minute, "how long to wait for the cluster")
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(kafkaFlags[name], name))
	})
}

// action makes cmd run do, once the cluster is known. Unless cmd says otherwise, it takes no arguments.
func (a *app) action(cmd *cobra.Command, do func(ctx context.Context, args []string) error) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		if err := a.configure(); err != nil {
			return err
		}
		return do(cmd.Context(), args)
	}
	return cmd
}

// adminAction is action with an admin client.
func (a *app) adminAction(cmd *cobra.Command, do func(ctx context.Context, c *admin.Client, args []string) error) *cobra.Command {
	return a.action(cmd, func(ctx context.Context, args []string) error {
		return a.withAdmin(ctx, func(c *admin.Client) error { return do(ctx, c, args) })
	})
}

func (a *app) withAdmin(ctx context.Context, do func(*admin.Client) error) error {
	c, err := ask(ctx, a, func(ctx context.Context) (*admin.Client, error) { return admin.New(ctx, a.cluster) })
	if err != nil {
		return err
	}
	defer c.Close()
	return do(c)
}

// wait runs work within --timeout, showing at a terminal that it is still going.
func (a *app) wait(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, a.timeout, fmt.Errorf("gave up after --timeout %v", a.timeout))
	defer cancel()
	defer a.progress(func() string { return "waiting for Kafka" })()
	return work(ctx)
}

// ask is wait for work that has a result.
func ask[T any](ctx context.Context, a *app, work func(context.Context) (T, error)) (result T, err error) {
	err = a.wait(ctx, func(ctx context.Context) error {
		result, err = work(ctx)
		return err
	})
	return result, err
}

// ifSet returns value, or nil if the flag was not given.
func ifSet[T any](cmd *cobra.Command, flag string, value *T) *T {
	if cmd.Flags().Changed(flag) {
		return value
	}
	return nil
}

func required(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// finish is wait for work that must be done even after an interrupt.
func (a *app) finish(ctx context.Context, work func(context.Context) error) error {
	return a.wait(context.WithoutCancel(ctx), work)
}

// pairs parses the values of a flag that takes name=value.
func pairs(flag string, values []string) (all []semel.Header, err error) {
	for _, pair := range values {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usage(fmt.Sprintf("--%s takes name=value, not %q", flag, pair))
		}
		all = append(all, semel.Header{Key: name, Value: []byte(value)})
	}
	return all, nil
}
