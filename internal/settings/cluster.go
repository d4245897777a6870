package settings

import (
	"cmp"
	"context"
	"net"
	"strings"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

func (s *Settings) settleCluster() error {
	c := &s.Cluster
	for _, broker := range list(s.brokers) {
		if scheme, rest, found := strings.Cut(broker, "://"); found {
			if !strings.EqualFold(scheme, s.protocol) {
				return s.blame("an address has a scheme other than security.protocol, which is "+s.protocol+": correct one of them", "bootstrap.servers")
			}
			broker = strings.TrimSuffix(rest, "/")
		}
		c.Brokers = append(c.Brokers, broker)
	}
	if len(c.Brokers) > 0 {
		trial, err := cluster.New(semel.Cluster{Brokers: c.Brokers})
		if err != nil || strings.ContainsAny(s.brokers, `=#\`) {
			return s.blame("must be addresses such as host:9092 or [::1]:9092, with commas between them and no quotes or comment", "bootstrap.servers")
		}
		trial.Close()
	}
	if c.MaxBackoff != 0 {
		c.MaxBackoff = max(c.MaxBackoff, c.Backoff)
	}
	if s.dialect != Binding {
		c.RequestTimeout = cmp.Or(c.RequestTimeout, s.Send.AckTimeout)
	}
	if s.role == Consumer && !s.Has("topic.metadata.propagation.max.ms") {
		c.TopicTimeout = 0 // librdkafka's consumer reports a missing topic without that wait
	}
	if suffix := map[string]string{"v4": "4", "v6": "6"}[s.family]; suffix != "" || !s.keepAlive {
		dialer := new(net.Dialer)
		if !s.keepAlive {
			dialer.KeepAlive = -1
		}
		c.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			return dialer.DialContext(ctx, network+suffix, addr)
		}
	}
	return nil
}

// warnIfOff warns of the keys with a prefix, for a feature that security.protocol leaves off.
func (s *Settings) warnIfOff(prefix, feature string) {
	var first Entry
	for name, e := range s.given {
		if strings.HasPrefix(name, prefix) && e.Value != "" && (first.Key == "" || e.Key < first.Key) {
			first = e
		}
	}
	if first.Key != "" {
		s.warn(first, "has no effect: security.protocol is "+s.protocol+", so "+feature+" is off")
	}
}
