package semel

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"
)

// Cluster says how to reach Kafka. It is a plain value: each client opens its own
// connections. Only Brokers is required.
type Cluster struct {
	// Brokers are the "host:port" addresses to start from. The port defaults to 9092.
	Brokers []string
	// ClientID names this client in the brokers' logs and quotas. Default "semel".
	ClientID string
	// TLS turns encryption on. It is read at every connection, so certificates that
	// come from its GetClientCertificate rotate without a restart.
	TLS *tls.Config
	// SASL authenticates each connection, and again before its session expires.
	SASL SASL
	// Dial opens connections in place of a net.Dialer. TLS, if set, runs on top.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Logger defaults to the warnings and errors of slog.Default.
	Logger *slog.Logger

	// DialTimeout bounds one connection's dial and handshakes, and how long a
	// constructor or Ping tries to reach the cluster. Default 10 s.
	DialTimeout time.Duration
	// RequestTimeout bounds the wait for a reply, beyond the time that the request
	// itself asks the broker to wait. Default 15 s.
	RequestTimeout time.Duration
	// IdleTimeout is how long a connection may go unused and still be trusted. Default 3 min.
	IdleTimeout time.Duration
	// MetadataInterval is how often leaders and partition counts are reread unasked. Default 20 s.
	MetadataInterval time.Duration
	// TopicTimeout is how long a topic may be unknown to the brokers, as a new one
	// briefly is, before it counts as missing. Default 3 s.
	TopicTimeout time.Duration
	// Backoff is the first pause between retries; it doubles up to MaxBackoff.
	// Defaults 10 ms and 1 s.
	Backoff, MaxBackoff time.Duration
	// MaxResponseBytes refuses any larger reply before reading it. Default 128 MiB.
	MaxResponseBytes int
	// AutoCreateTopics lets a broker that is set up for it create the topics that this client names.
	AutoCreateTopics bool
	// SoftwareName and SoftwareVersion are reported to the brokers (KIP-511). They
	// default to semel's own.
	SoftwareName, SoftwareVersion string
}
