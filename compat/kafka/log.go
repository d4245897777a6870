package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/semel/semel/internal/settings"
)

// LogEvent is one line of a client's log.
type LogEvent struct {
	Name      string // of the client
	Tag       string // always "SEMEL"
	Message   string
	Level     int // syslog's: lower is more severe
	Timestamp time.Time
}

func (logEvent LogEvent) String() string {
	e := logEvent
	return fmt.Sprintf("[%s][%s][%s][%d]%s", e.Timestamp.Format(time.RFC3339), e.Name, e.Tag, e.Level, e.Message)
}

// Logs returns the channel for logs, or nil without go.logs.channel.enable. Lines are dropped if it is not read.
func (h *handle) Logs() chan LogEvent { return h.logs }

const (
	logsCapacity = 10_000
	syslogDebug  = 7
)

func (h *handle) logger(conf ConfigMap) *slog.Logger {
	handler := logHandler{name: h.name, most: h.settings.LogLevel}
	if h.settings.Debug != "" {
		handler.most = syslogDebug
	}
	if h.settings.Go.LogsChannel {
		handler.queue = make(chan LogEvent, logsCapacity)
		theirs, _ := conf[logsChannelKey].(chan LogEvent)
		if h.logs = theirs; theirs == nil {
			h.logs = make(chan LogEvent, logsCapacity)
		}
		h.running.Go(func() {
			if h.forwardLogs(handler.queue); theirs == nil {
				close(h.logs)
			}
		})
	}
	return slog.New(handler)
}

// forwardLogs waits for the program, which the engines must not do. At the end it passes on what fits.
func (h *handle) forwardLogs(queue chan LogEvent) {
	for h.life.Err() == nil || len(queue) > 0 {
		select {
		case line := <-queue:
			if !trySend(h.logs, line) {
				select {
				case h.logs <- line:
				case <-h.life.Done():
				}
			}
		case <-h.life.Done():
		}
	}
}

func trySend[T any](to chan T, value T) bool {
	select {
	case to <- value:
		return true
	default:
		return false
	}
}

// logHandler writes to queue or, without one, to package slog's default handler.
type logHandler struct {
	name  string
	most  int
	queue chan LogEvent
	attrs []slog.Attr
}

func syslogLevel(level slog.Level) int {
	switch {
	case level >= slog.LevelError:
		return 3
	case level >= slog.LevelWarn:
		return 4
	case level >= slog.LevelInfo:
		return 6
	}
	return syslogDebug
}

func (l logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return syslogLevel(level) <= l.most
}

func (l logHandler) WithGroup(string) slog.Handler { return l }

func (l logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	l.attrs = slices.Concat(l.attrs, attrs)
	return l
}

func (l logHandler) Handle(ctx context.Context, r slog.Record) error {
	r = r.Clone()
	r.AddAttrs(l.attrs...)
	if r.Message = settings.Reword(r.Message); l.queue == nil {
		r.AddAttrs(slog.String("client", l.name))
		return slog.Default().Handler().Handle(ctx, r)
	}
	for attr := range r.Attrs {
		r.Message += fmt.Sprintf(" %s=%q", attr.Key, attr.Value)
	}
	trySend(l.queue, LogEvent{Name: l.name, Tag: "SEMEL", Message: r.Message, Level: syslogLevel(r.Level), Timestamp: r.Time})
	return nil
}
