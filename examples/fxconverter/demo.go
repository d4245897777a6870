package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/examples/internal/payment"
	"github.com/semel/semel/producer"
)

const (
	crashes     = 3
	installment = 1000 // payments fed at a time
)

// demo feeds payments to a worker process, and knows what they must add up to.
type demo struct {
	broker    *kfake.Cluster
	cluster   semel.Cluster
	feeder    *producer.Producer
	fed       int
	euroCents int64
}

func demonstrate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, payment.Topic, payment.EuroTopic))
	if err != nil {
		return err
	}
	defer broker.Close()
	d := &demo{broker: broker, cluster: semel.Cluster{Brokers: broker.ListenAddrs(), Logger: slog.New(slog.DiscardHandler)}}
	if d.feeder, err = producer.New(ctx, d.cluster, producer.Config{}); err != nil {
		return err
	}
	defer example.Close(d.feeder)

	fmt.Printf("Converting %s to %s on an embedded broker.\n", payment.Topic, payment.EuroTopic)
	for life := range crashes + 1 {
		if err := d.runWorker(ctx, life < crashes); err != nil {
			return err
		}
	}
	return d.judge(ctx)
}

// runWorker starts a worker and lets it catch up. If it is to crash, it then gets more to do.
func (d *demo) runWorker(ctx context.Context, crash bool) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	worker := exec.CommandContext(ctx, self, "-brokers", strings.Join(d.cluster.Brokers, ","))
	worker.Stderr = os.Stderr
	if err := worker.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = worker.Wait() // it is meant to die; the totals say whether it did its work
		kill()
		close(exited)
	}()
	defer func() { kill(); <-exited }()

	if err := d.feed(ctx); err != nil {
		return err
	}
	if _, err := d.broker.WaitGroupInfo(ctx, group, d.caughtUp); err != nil {
		return fmt.Errorf("the worker did not catch up: %w", err)
	}
	fmt.Printf("  worker %d has committed up to payment %d\n", worker.Process.Pid, d.fed)
	if !crash {
		return nil
	}
	d.atNextCommit(func() { kill(); <-exited })
	if err := d.feed(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	<-exited
	fmt.Printf("  worker %d was killed with output written but not committed\n", worker.Process.Pid)
	return nil
}

// atNextCommit makes the broker call crash in place of serving the next request to end a transaction.
func (d *demo) atNextCommit(crash func()) {
	d.broker.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
		crash()
		return nil, io.EOF, true
	})
}

func (d *demo) feed(ctx context.Context) error {
	for range installment {
		p := payment.Sample(d.fed)
		euros, err := p.InEuros()
		if err != nil {
			return err
		}
		if _, err := d.feeder.Send(ctx, p.Message(payment.Topic)); err != nil {
			return err
		}
		d.fed++
		d.euroCents += euros.Cents
	}
	return d.feeder.Flush(ctx)
}

func (d *demo) caughtUp(g *kfake.GroupInfo) bool {
	if g == nil {
		return false
	}
	var committed int64
	for _, commit := range g.Commits[payment.Topic] {
		committed += commit.Offset
	}
	return committed == int64(d.fed)
}

func (d *demo) judge(ctx context.Context) error {
	everything, errAll := d.tally(ctx, true)
	committed, errCommitted := d.tally(ctx, false)
	if err := errors.Join(errAll, errCommitted); err != nil {
		return err
	}
	want := payment.Tally{Count: d.fed, Cents: d.euroCents}
	fmt.Printf("\nsent              %v\nread_uncommitted  %v\nread_committed    %v\n\n", want, everything, committed)
	if committed.Count != want.Count || committed.Cents != want.Cents || committed.Duplicates != 0 {
		return errors.New("the committed total is wrong")
	}
	fmt.Println("Every payment was converted exactly once.")
	return nil
}

func (d *demo) tally(ctx context.Context, readUncommitted bool) (tally payment.Tally, err error) {
	config := consumer.Config{Topics: []string{payment.EuroTopic}, StopAtEnd: true, ReadUncommitted: readUncommitted}
	c, err := consumer.New(ctx, d.cluster, config)
	if err != nil {
		return tally, err
	}
	defer example.Close(c)
	for {
		batch, err := c.Poll(ctx)
		if errors.Is(err, io.EOF) {
			return tally, nil
		}
		if err != nil {
			return tally, err
		}
		for r := range batch.All() {
			if err := tally.Add(r); err != nil {
				return tally, err
			}
		}
	}
}
