package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/semel/semel"
)

// Version is semel's own, as reported to brokers.
const Version = "0.1.0"

// MaxNameLength is the most bytes that the wire allows in an ID or other name.
const MaxNameLength = math.MaxInt16

var (
	softwarePattern = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)
	topicPattern    = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	hostPattern     = regexp.MustCompile(`^[^\s,/@;"']+$`)
)

// CheckTopic refuses a name that no topic can have.
func CheckTopic(name string) error {
	if !topicPattern.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("%.260q is not a topic name: use 1 to 249 letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

func withDefaults(c semel.Cluster) (semel.Cluster, error) {
	var err error
	if c.Brokers, err = addresses(c.Brokers); err != nil {
		return c, err
	}
	c.ClientID = cmp.Or(c.ClientID, "semel")
	c.SoftwareName = cmp.Or(c.SoftwareName, "semel")
	c.SoftwareVersion = cmp.Or(c.SoftwareVersion, Version)
	if len(c.ClientID) > MaxNameLength {
		return c, fmt.Errorf("Cluster.ClientID is %d bytes long; the limit is %d", len(c.ClientID), MaxNameLength)
	}
	if !softwarePattern.MatchString(c.SoftwareName) || !softwarePattern.MatchString(c.SoftwareVersion) {
		return c, errors.New("Cluster.SoftwareName and SoftwareVersion may have only letters and digits, with '.' and '-' between them")
	}
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	if c.Logger == nil {
		c.Logger = slog.New(warningsOnly{slog.Default().Handler()})
	}
	err = errors.Join(
		Default(&c.DialTimeout, "Cluster.DialTimeout", 10*time.Second),
		Default(&c.RequestTimeout, "Cluster.RequestTimeout", 15*time.Second),
		Default(&c.IdleTimeout, "Cluster.IdleTimeout", 3*time.Minute),
		Default(&c.MetadataInterval, "Cluster.MetadataInterval", 20*time.Second),
		Default(&c.TopicTimeout, "Cluster.TopicTimeout", 3*time.Second),
		Default(&c.Backoff, "Cluster.Backoff", min(10*time.Millisecond, cmp.Or(c.MaxBackoff, time.Second))),
		Default(&c.MaxBackoff, "Cluster.MaxBackoff", max(time.Second, c.Backoff)),
		Default(&c.MaxResponseBytes, "Cluster.MaxResponseBytes", 128<<20),
	)
	if err == nil && c.Backoff > c.MaxBackoff {
		err = fmt.Errorf("Cluster.Backoff (%v) is above MaxBackoff (%v)", c.Backoff, c.MaxBackoff)
	}
	return c, err
}

// Default gives a setting that is zero its default, and refuses a negative one.
func Default[T ~int | ~int64](setting *T, name string, value T) error {
	if *setting < 0 {
		return fmt.Errorf("%s is negative (%v); leave it zero for the default, %v", name, *setting, value)
	}
	*setting = cmp.Or(*setting, value)
	return nil
}

func addresses(brokers []string) ([]string, error) {
	if len(brokers) == 0 {
		return nil, errors.New(`Cluster.Brokers is empty: give at least one address, such as "localhost:9092"`)
	}
	addrs := make([]string, len(brokers))
	for i, broker := range brokers {
		broker = strings.TrimSpace(broker)
		if !strings.Contains(broker, ":") || strings.HasSuffix(broker, "]") {
			broker += ":9092"
		}
		host, port, splitErr := net.SplitHostPort(broker)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if splitErr != nil || portErr != nil || number == 0 || !hostPattern.MatchString(host) {
			// Whatever precedes an @ is probably a password.
			shown := brokers[i][strings.LastIndex(brokers[i], "@")+1:]
			return nil, fmt.Errorf(`Cluster.Brokers[%d] (%q) is not an address: give one "host:port" in each element, with no scheme or user`, i, shown)
		}
		addrs[i] = broker
	}
	return addrs, nil
}

type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{h.Handler.WithAttrs(attrs)}
}

func (h warningsOnly) WithGroup(name string) slog.Handler {
	return warningsOnly{h.Handler.WithGroup(name)}
}
