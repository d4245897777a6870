package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/settings"
)

// Handle is what Producer, Consumer and AdminClient have in common.
type Handle interface {
	SetOAuthBearerToken(oauthBearerToken OAuthBearerToken) error
	SetOAuthBearerTokenFailure(errstr string) error
	IsClosed() bool
}

// handle is a client's connections, and its work in the background.
type handle struct {
	name        string
	born        time.Time
	settings    *settings.Settings
	client      *cluster.Client
	credentials *credentials // nil without SASL
	logs        chan LogEvent
	health      health
	// emit queues an event for the program. It does not wait, and may be called at any time.
	emit func(Event)

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	closed  atomic.Bool
}

// instances numbers the clients' names.
var instances atomic.Int64

// ended is for calls to the engines that must not wait.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func parse(conf *ConfigMap, role settings.Role) (*settings.Settings, error) {
	if conf == nil {
		return nil, invalid("the ConfigMap is nil")
	}
	entries, err := conf.entries(role, "")
	if err != nil {
		return nil, err
	}
	s, err := settings.Parse(entries, settings.Binding, role)
	if err != nil {
		return nil, invalid(err.Error())
	}
	return s, nil
}

// open makes the connections' client, without I/O. After nil, call shut when done.
func (h *handle) open(conf ConfigMap, s *settings.Settings, kind string, emit func(Event)) (err error) {
	h.name = fmt.Sprintf("%s#%s-%d", s.Cluster.ClientID, kind, instances.Add(1))
	h.born, h.settings, h.emit = time.Now(), s, emit
	h.life, h.end = context.WithCancel(context.Background())
	config := s.Cluster
	if config.Logger == nil {
		config.Logger = h.logger(conf)
	}
	if h.credentials == nil && s.Auth.Mechanism != "" {
		h.credentials = newCredentials(s, emit)
	}
	if h.credentials != nil {
		config.SASL = h.credentials
	}
	h.observeDials(&config)
	if h.client, err = cluster.New(config); err != nil {
		h.end()
		return misconfigured(err)
	}
	for _, warning := range s.Warnings {
		config.Logger.LogAttrs(h.life, slog.LevelWarn, "kafka: configuration: "+warning)
	}
	return nil
}

func misconfigured(err error) error { return invalid(settings.Reword(err.Error())) }

// start begins the work that sends events. describe adds the client's own figures to its statistics.
func (h *handle) start(describe func(*statistics)) {
	if h.credentials != nil && h.credentials.wantsTokens {
		h.running.Go(func() { h.credentials.askForTokens(h.life) })
	}
	if h.settings.StatsInterval > 0 {
		h.running.Go(func() { h.sendStats(describe) })
	}
	h.running.Go(h.watchBrokers)
}

func (h *handle) shut() {
	h.client.Close()
	h.end()
	h.running.Wait()
}

// String returns the client's name.
func (h *handle) String() string { return h.name }

// IsClosed reports whether Close has been called. Other methods then return ErrState.
func (h *handle) IsClosed() bool { return h.closed.Load() }

// within returns the context of a call. A negative timeout is none.
func within(timeoutMs int) (context.Context, context.CancelFunc) {
	if timeoutMs < 0 {
		return context.WithCancel(context.Background())
	}
	return context.WithTimeout(context.Background(), time.Duration(min(int64(timeoutMs), settings.Never.Milliseconds()))*time.Millisecond)
}
