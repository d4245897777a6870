package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/semel/semel"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

// A producing is one run of "semel produce".
type producing struct {
	*app
	template  semel.Message
	separator string
	sent      atomic.Int64
}

func (a *app) produce() *cobra.Command {
	cmd := &cobra.Command{
		Use: "produce", Short: "Write each line of standard input as a record",
		Long: "Write each line of standard input as a record.\n" +
			"With --transactional-id they are one transaction: an error or an interrupt leaves none visible.",
		Example: "  semel produce --topic payments --key-separator : --transactional-id import < payments.txt",
	}
	p, flags := &producing{app: a}, cmd.Flags()
	flags.StringVarP(&p.template.Topic, "topic", "t", "", "the `topic`")
	flags.StringVar(&p.separator, "key-separator", "", "each line is a key, this `text`, and a value")
	partition := flags.Int32("partition", 0, "write to the partition with this `number` (default: by key)")
	headers := flags.StringArray("header", nil, "a header for every record, as `name=value`; may be repeated")
	codec := flags.String("compression", "none", "the `codec`: none, gzip, snappy, lz4 or zstd")
	var config txn.Config
	flags.StringVar(&config.ID, "transactional-id", "", "write one transaction under this `ID`, fencing any other producer that has it")
	flags.DurationVar(&config.Timeout, "transaction-timeout", 0, "how long the transaction may stay open (default 1m, and 20s more for its commit)")
	required(cmd, "topic")
	return a.action(cmd, func(ctx context.Context, _ []string) (err error) {
		if flags.Changed("partition") {
			p.template.Partition = semel.At(*partition)
		}
		if p.template.Headers, err = pairs("header", *headers); err != nil {
			return err
		}
		if config.Producer.Compression, err = compression(*codec); err != nil {
			return err
		}
		config.Producer.DeliveryTimeout, config.Producer.Partitioner = a.timeout, a.partitioner
		if flags.Changed("transactional-id") { // even if empty: an unset shell variable must not drop the guarantee
			err = p.transaction(ctx, config)
		} else {
			err = p.plain(ctx, config.Producer)
		}
		if err != nil {
			return err
		}
		return show(a, []written{{p.template.Topic, p.sent.Load()}}, "TOPIC,RECORDS", func(w written) []string { return []string{w.Topic, number(w.Records)} })
	})
}

type written struct {
	Topic   string `json:"topic"`
	Records int64  `json:"records"`
}

func compression(name string) (protocol.Compression, error) {
	for c := range protocol.Zstd + 1 {
		if c.String() == name {
			return c, nil
		}
	}
	return 0, usage(fmt.Sprintf("--compression is none, gzip, snappy, lz4 or zstd, not %q", name))
}

func (p *producing) plain(ctx context.Context, config producer.Config) error {
	client, err := ask(ctx, p.app, func(ctx context.Context) (*producer.Producer, error) { return producer.New(ctx, p.cluster, config) })
	if err != nil {
		return err
	}
	if err = p.sendLines(ctx, client.Send); err != nil && p.sent.Load() > 0 {
		err = fmt.Errorf("%w; the %d lines before were sent", err, p.sent.Load())
	}
	return errors.Join(err, p.finish(ctx, client.Close))
}

func (p *producing) transaction(ctx context.Context, config txn.Config) error {
	client, err := ask(ctx, p.app, func(ctx context.Context) (*txn.Producer, error) { return txn.NewProducer(ctx, p.cluster, config) })
	if err != nil {
		return err
	}
	tx, err := client.Begin(ctx)
	if err == nil {
		if err = p.sendLines(ctx, tx.Send); err != nil {
			err = fmt.Errorf("%w; nothing was committed", err)
		} else {
			err = p.finish(ctx, tx.Commit)
		}
	}
	// Close aborts what is open. Its failure must not make a commit look failed.
	if closeErr := p.finish(ctx, client.Close); closeErr != nil {
		p.note(closeErr.Error())
	}
	return err
}

func (p *producing) sendLines(ctx context.Context, send func(context.Context, semel.Message) (producer.Delivery, error)) error {
	if !isTerminal(p.in) {
		defer p.progress(func() string { return fmt.Sprint(p.sent.Load(), " records") })()
	}
	for line, err := range p.lines(ctx) {
		msg := p.template
		if err == nil && p.separator != "" {
			key, value, ok := strings.Cut(line, p.separator)
			if msg.Key, line = []byte(key), value; !ok {
				err = fmt.Errorf("there is no key separator %q", p.separator)
			}
		}
		if msg.Value = []byte(line); err == nil {
			_, err = send(ctx, msg)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", p.sent.Load()+1, err)
		}
		p.sent.Add(1)
	}
	return nil
}
