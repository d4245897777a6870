package transact

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
)

// Config sets up a Session; txn.Config documents the fields that users set.
type Config struct {
	ID       string
	Timeout  time.Duration
	Producer send.Config
	OnEnd    func(Result)
	Options  send.Options
	Pooled   bool // its ID is one of many, so it cannot promise to recover a prepared transaction

	// IDSetting and TimeoutSetting are what errors call those two.
	IDSetting, TimeoutSetting string
	// DefaultTimeout stands in for a zero Timeout, and is itself a minute if zero.
	DefaultTimeout time.Duration

	overtime time.Duration // what the coordinator allows beyond Timeout
}

// failover is how long a commit may need to reach a dead coordinator's successor, with room to spare:
// a controller's election and a broker's session take about 13 s. A commit that the successor has timed
// out by then can be torn, since the old coordinator sends markers for it as it restarts.
const failover = 20 * time.Second

// brokerTimeout is how long the coordinator lets a transaction stay open.
func (c *Config) brokerTimeout() time.Duration { return c.Timeout + c.overtime }

// WithDefaults fills in and checks the settings.
func (c Config) WithDefaults() (Config, error) {
	c.IDSetting, c.TimeoutSetting = cmp.Or(c.IDSetting, "txn.Config.ID"), cmp.Or(c.TimeoutSetting, "txn.Config.Timeout")
	if c.Timeout == 0 {
		c.overtime = failover
	}
	if err := cluster.Default(&c.Timeout, c.TimeoutSetting, cmp.Or(c.DefaultTimeout, time.Minute)); err != nil {
		return c, err
	}
	switch {
	case strings.TrimSpace(c.ID) == "":
		return c, fmt.Errorf(`%s is empty: set a name, such as "billing-0", that is this instance's alone and stays the same across restarts`, c.IDSetting)
	case len(c.ID) > cluster.MaxNameLength || !utf8.ValidString(c.ID):
		return c, fmt.Errorf("%s must be UTF-8 of at most %d bytes", c.IDSetting, cluster.MaxNameLength)
	case c.Timeout < time.Millisecond:
		return c, fmt.Errorf("%s is %v: set a time.Duration of at least 1ms, such as 10*time.Second", c.TimeoutSetting, c.Timeout)
	case c.Timeout.Milliseconds() > math.MaxInt32:
		return c, c.timeoutTooLong()
	case c.Producer.Guarantee != send.Idempotent:
		return c, fmt.Errorf("transactions need idempotence, but Producer.Guarantee is %v: leave it zero", c.Producer.Guarantee)
	case c.Producer.Linger >= c.Timeout:
		return c, fmt.Errorf("Producer.Linger (%v) is not below %s (%v): lower it", c.Producer.Linger, c.TimeoutSetting, c.Timeout)
	}
	if c.Producer.DeliveryTimeout == 0 {
		c.Producer.DeliveryTimeout = max(c.Timeout, 2*time.Minute) // so the transaction's timeout decides
	}
	var err error
	c.Producer, err = c.Producer.WithDefaults()
	return c, err
}

func (c Config) timeoutTooLong() error {
	return fmt.Errorf("%s (%v) is above the brokers' transaction.max.timeout.ms (15 minutes by default): lower it, or raise theirs",
		c.TimeoutSetting, c.brokerTimeout())
}
