// Command semel finds out why a read_committed consumer is stuck, and ends the transaction that is to blame.
// It also checks a cluster's fitness for exactly-once work, manages topics, and reads and writes records.
// Run "semel --help", or see docs/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/cluster"
)

// The exit codes, besides 0.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitFound   = 3 // a hanging transaction, or a problem
	exitUnknown = 4 // no problem, but not everything could be checked
)

// An exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func usage(message string) error { return exitError{errors.New(message), exitUsage} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(run(ctx, &app{in: os.Stdin, out: os.Stdout, log: os.Stderr}, os.Args[1:]))
}

func run(ctx context.Context, a *app, args []string) int {
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(a.log, "semel:", printable(strings.TrimSuffix(line, "\n")))
	}
	code := exitFailed
	if exit, ok := errors.AsType[exitError](err); ok {
		code = exit.code
	} else if !a.started {
		code = exitUsage
	}
	if code == exitUsage {
		fmt.Fprintf(a.log, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
}

func (a *app) root() *cobra.Command {
	root := group("semel", "Operate exactly-once work on Kafka",
		a.lag(), a.doctor(), a.produce(), a.consume(),
		group("topic", "Create, list and delete topics", a.topicCreate(), a.topicList(), a.topicDelete()),
		group("txn", "Inspect and end transactions", a.txnList(), a.txnDescribe(), a.txnProducers(), a.txnFindHanging(), a.txnAbort(), a.txnTerminate()),
	)
	root.Long = root.Short + `.

Name the cluster with --brokers or --config, or with SEMEL_BROKERS or SEMEL_CONFIG.
The flag names of Kafka's own tools, such as --bootstrap-server and --command-config, work too.

Exit codes: 0 success, 1 failure, 2 wrong usage, 3 a hanging transaction or a problem was found,
4 doctor found no problem but could not check everything.`
	root.Example = `  semel lag --brokers localhost:9092 --group billing     # who holds the group back?
  semel doctor --config client.properties --group billing`
	root.Version = cluster.Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(a.in)
	root.SetOut(a.out)
	root.SetErr(a.log)
	a.addFlags(root)
	return root
}

// group returns a command that only holds others. It is runnable so that a mistyped one is an error.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}
