package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	clearLine   = "\r\x1b[K"
	clearScreen = "\x1b[H\x1b[2J"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// progress shows status each second, if standard error is a terminal, until stop is called.
func (a *app) progress(status func() string) (stop func()) {
	if !isTerminal(a.log) {
		return func() {}
	}
	start, done := time.Now(), make(chan struct{})
	var shown sync.WaitGroup
	shown.Go(func() {
		for {
			select {
			case <-time.After(time.Second):
				fmt.Fprintf(a.log, "%s%s… %s", clearLine, status(), age(start))
			case <-done:
				fmt.Fprint(a.log, clearLine)
				return
			}
		}
	})
	return func() {
		close(done)
		shown.Wait()
	}
}

// confirm says what is about to happen and, unless yes, asks whether it should.
func (a *app) confirm(ctx context.Context, yes bool, plan string) error {
	a.note(fmt.Sprintf("On %s, this will %s.", strings.Join(a.cluster.Brokers, ","), plan))
	if yes {
		return nil
	}
	fmt.Fprint(a.log, "Go on? [y/N] ")
	answer := ""
	for line, err := range a.lines(ctx) {
		if err != nil {
			return err
		}
		answer = strings.ToLower(strings.TrimSpace(line))
		break
	}
	if answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was changed; a script can give --yes")
	}
	return nil
}

const maxLineBytes = 64 << 20

// lines yields the lines of standard input, and then any error. It stops when ctx ends, even in mid-read.
func (a *app) lines(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		scanner, lines := bufio.NewScanner(a.in), make(chan string, 64)
		scanner.Buffer(nil, maxLineBytes)
		go func() {
			for scanner.Scan() && scanner.Err() == nil { // a line cut by a failed read is no line
				select {
				case lines <- scanner.Text():
				case <-ctx.Done():
					return
				}
			}
			close(lines)
		}()
		for {
			select {
			case line, more := <-lines:
				if !more && scanner.Err() != nil {
					yield("", fmt.Errorf("reading standard input, in lines of up to %d bytes: %w", maxLineBytes, scanner.Err()))
				}
				if !more || !yield(line, nil) {
					return
				}
			case <-ctx.Done():
				yield("", context.Cause(ctx))
				return
			}
		}
	}
}
