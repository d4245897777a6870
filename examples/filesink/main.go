//go:build unix

// Filesink copies the lines of a file to a topic exactly once, by two-phase commit.
//
// Its position in the file is kept outside Kafka, in a checkpoint, together with the token of a prepared
// transaction. Storing the checkpoint is what decides: after a crash, a transaction whose token was
// stored is committed, and any other is aborted. Try -step, and kill it wherever you like.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/txn"
)

var (
	id             = flag.String("id", "filesink-0", "the transactional ID")
	inputPath      = flag.String("file", "lines.txt", "the file to copy")
	checkpointPath = flag.String("checkpoint", "filesink.json", "where to keep the checkpoint")
	topic          = flag.String("topic", "lines", "the topic to write")
	chunk          = flag.Int("lines", 1000, "lines in each transaction")
	timeout        = flag.Duration("timeout", 15*time.Minute, "how long Kafka keeps a prepared transaction; it must cover a restart")
	stepwise       = flag.Bool("step", false, "wait for Enter after each step")
)

func main() { example.Main(run) }

func run(ctx context.Context, cluster semel.Cluster) error {
	lock, err := lockCheckpoint(*checkpointPath)
	if err != nil {
		return err
	}
	defer lock.Close()
	at, err := loadCheckpoint(*checkpointPath)
	if err != nil {
		return err
	}
	// This fails if the stored transaction expired before it could be committed: its lines are lost.
	p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: *id, Timeout: *timeout, Recover: at.Token})
	if err != nil {
		return err
	}
	defer example.Close(p)
	step("recovered", at)
	return copyFile(ctx, p, at)
}

// copyFile copies what comes after a checkpoint.
func copyFile(ctx context.Context, p *txn.Producer, at checkpoint) error {
	input, err := os.Open(*inputPath)
	if err != nil {
		return err
	}
	defer input.Close()
	size, err := input.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if size < at.Position {
		return fmt.Errorf("%s is shorter than the %d bytes that were copied: another file needs another -checkpoint", *inputPath, at.Position)
	}
	for reader := bufio.NewReader(io.NewSectionReader(input, at.Position, size-at.Position)); ; {
		lines, err := readLines(reader, max(*chunk, 1))
		if err != nil || len(lines) == 0 {
			return err
		}
		if at, err = copyLines(ctx, p, lines, at); err != nil {
			return err
		}
	}
}

// copyLines writes lines in one transaction, and returns the checkpoint after them.
func copyLines(ctx context.Context, p *txn.Producer, lines [][]byte, at checkpoint) (checkpoint, error) {
	tx, err := p.Begin(ctx)
	if err != nil {
		return at, err
	}
	for _, line := range lines {
		at.Position += int64(len(line))
		message := semel.Message{Topic: *topic, Key: []byte(*id), Value: bytes.TrimRight(line, "\r\n")}
		if _, err := tx.Send(ctx, message); err != nil {
			return at, err
		}
	}
	step("sent", at)
	if at.Token, err = tx.Prepare(ctx); err != nil {
		return at, err
	}
	step("prepared", at)
	// If this fails the token may be stored or not, so neither commit nor abort: the next start decides.
	if err := at.store(*checkpointPath); err != nil {
		return at, err
	}
	step("stored", at)
	// It is decided, so Ctrl-C must not leave it open to expire.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := tx.Commit(ctx); err != nil {
		return at, err
	}
	step("committed", at)
	return at, nil
}

func readLines(reader *bufio.Reader, limit int) (lines [][]byte, err error) {
	for len(lines) < limit && err == nil {
		var line []byte
		if line, err = reader.ReadBytes('\n'); len(line) > 0 {
			lines = append(lines, line)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return lines, err
}

func step(done string, at checkpoint) {
	fmt.Printf("%s up to byte %d\n", done, at.Position)
	if *stepwise {
		_, _ = fmt.Scanln()
	}
}
