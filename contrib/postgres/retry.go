package postgres

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/semel/semel"
)

// passingStates are the SQLSTATEs, or their classes, that say nothing against the work itself: lost
// connections, conflicts, a full server, a failover, a restart, an idle transaction's end.
var passingStates = []string{"08", "40", "53300", "25006", "57P01", "57P02", "57P03", "57P05", "25P03"}

// passing reports whether a database error is worth another attempt.
func passing(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return slices.ContainsFunc(passingStates, func(state string) bool { return strings.HasPrefix(refusal.Code, state) })
	}
	_, network := errors.AsType[net.Error](err) // timeouts too
	return network || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || pgconn.SafeToRetry(err)
}

// backoff spaces out attempts, and warns at most twice a minute.
type backoff struct {
	log    *slog.Logger
	pause  time.Duration
	warned time.Time
}

func newBackoff(cluster semel.Cluster) *backoff {
	if cluster.Logger == nil {
		return &backoff{log: slog.Default()}
	}
	return &backoff{log: cluster.Logger}
}

func (b *backoff) succeeded() { b.pause = 0 }

func (b *backoff) failed(ctx context.Context, message string, err error) {
	if ctx.Err() == nil && time.Since(b.warned) > 30*time.Second {
		b.warned = time.Now()
		b.log.LogAttrs(ctx, slog.LevelWarn, message, slog.String("error", err.Error()))
	}
	b.pause = min(2*b.pause+10*time.Millisecond, 2*time.Second)
	sleep(ctx, b.pause)
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// tidy runs a step of stopping, after ctx may have ended.
func tidy(ctx context.Context, step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = step(ctx) // whatever it leaves behind expires
}
