package sim

import (
	"context"
	"errors"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/txn"
)

// loops has hand-written loops copy the input, as carelessly as the API allows.
func loops(w *world) {
	config, static := w.groupConfig(), w.dice.oneIn(3)
	config.Group, config.Topics, config.Commits = group, []string{input}, consumer.InTransaction
	w.dropsBatches = true
	w.pipelines = []check.Pipeline{{Group: group, Inputs: config.Topics, Outputs: []string{output}, Transform: (&model{}).transform}}
	w.runGroup(config.Topics, func(string) {}, func(p *process) error {
		producer, err := p.newProducer(p.txnConfig())
		if err != nil {
			return err
		}
		config := config
		if static {
			config.InstanceID = p.service.name
		}
		client, err := p.newConsumer(config)
		if err == nil {
			err = p.poll(client, func(batch *consumer.Batch) error { return p.copyBatches(producer, client, batch) })
			err = errors.Join(err, p.close(client.Close))
		}
		return errors.Join(err, p.close(producer.Close))
	})
}

func (p *process) copyBatches(producer *txn.Producer, client *consumer.Consumer, batch *consumer.Batch) error {
	if p.dice.oneIn(12) {
		return errOnPurpose // the batch is simply forgotten
	}
	ctx, cancel := context.WithTimeout(p.ctx, p.patienceFor(p.dice))
	defer cancel()
	p.think(p.ctx, p.dice)
	err := producer.Do(ctx, func(tx *txn.Tx) error {
		p.copyBatch(ctx, tx, batch)
		if p.dice.oneIn(4) {
			_ = p.within(p.ctx, 20*time.Millisecond, "Poll for more", func(brief context.Context) (err error) {
				batch, err = client.Poll(brief)
				return err
			}) // the next Poll repeats an error that matters
			if batch != nil {
				p.copyBatch(ctx, tx, batch)
			}
		}
		if p.think(p.ctx, p.dice); p.dice.oneIn(10) {
			return errOnPurpose
		}
		return nil
	})
	p.trace.result(p.name, "Do", err)
	p.trace.count("transaction " + string(check.OutcomeOf(err)))
	return err
}

// copyBatch ignores every error: Commit must notice them.
func (p *process) copyBatch(ctx context.Context, tx *txn.Tx, batch *consumer.Batch) {
	for r := range batch.All() {
		for _, id := range outputsOf(string(r.Value)) {
			_, _ = tx.Send(ctx, semel.Message{Topic: output, Key: []byte(id), Value: []byte(id)})
		}
	}
	p.think(p.ctx, p.dice)
	_ = p.call(p.dice, "SendOffsets", func(ctx context.Context) error { return tx.SendOffsets(ctx, batch) })
}
