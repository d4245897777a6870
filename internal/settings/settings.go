// Package settings turns the keys of librdkafka and the Java client into semel's
// configuration. One table says what becomes of each key; packages properties and
// compat/kafka, and the reference page, all follow it.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/send"
)

// Dialect says whose keys, syntax and defaults apply.
type Dialect int

// The dialects.
const (
	Librdkafka Dialect = iota + 1
	Java
	// Binding is Librdkafka for compat/kafka, which also takes the table's presets.
	Binding
)

// Entry is a key and its value.
type Entry struct {
	Key, Value string
	Where      string // "file:line", if it came from a file
}

// keyShape tells a key from a stray piece of a secret, such as the rest of a broken line.
var keyShape = regexp.MustCompile(`^[a-zA-Z]{1,20}([._-][a-zA-Z][a-zA-Z0-9]{0,24}){0,9}$`)

func (e Entry) about(complaint string) string {
	if e.Where == "" {
		return e.Key + ": " + complaint
	}
	return e.Where + ": " + e.Key + ": " + complaint
}

// Settings is what the keys ask for. It holds secrets: do not print it.
type Settings struct {
	Cluster  semel.Cluster
	Auth     Auth
	Warnings []string

	Producer           send.Config
	Send               send.Options
	TransactionalID    string
	TransactionTimeout time.Duration
	MaxMessageBytes    int
	QueueMessages      int

	Consumer              read.Config
	AutoCommit, AutoStore bool
	AutoCommitInterval    time.Duration
	PartitionEOF          bool

	Go            GoKeys
	StatsInterval time.Duration
	LogLevel      int
	Debug         string

	// The rest is gathered from several keys, and settled at the end.
	dialect                   Dialect
	role                      Role
	given                     map[string]Entry // by each row's first name
	brokers, family, protocol string
	keepAlive                 bool
	jaas                      string
	tls                       tlsKeys
	oidc                      oidcKeys
	delivery                  deliveryKeys
	group                     groupKeys
}

// Parse checks the entries and returns what they ask of a client with the given roles.
// It reads the certificates that they name, but uses no network.
func Parse(entries []Entry, dialect Dialect, role Role) (*Settings, error) {
	s, err := gather(entries, dialect, role)
	if err != nil {
		return nil, err
	}
	for _, settle := range []func() error{s.settleCluster, s.settleTLS, s.settleSASL, s.settleProducer, s.settleConsumer} {
		if err := settle(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Check looks at each entry alone, for settings that the program may yet complete.
func Check(entries []Entry, dialect Dialect) error {
	_, err := gather(entries, dialect, Everyone)
	return err
}

func gather(entries []Entry, dialect Dialect, role Role) (*Settings, error) {
	s := &Settings{
		dialect: dialect, role: role, given: map[string]Entry{}, protocol: "plaintext",
		keepAlive: true, AutoCommit: true, AutoStore: true, tls: tlsKeys{verify: true},
	}
	table := s.table()
	s.preset(table)
	for _, e := range entries {
		if err := s.apply(table, e); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Settings) preset(table []section) {
	for _, sec := range table {
		for _, k := range sec.keys {
			if k.preset != "" && (s.dialect == Binding || k.flags&inFiles != 0) {
				_ = k.value.set(k.preset) // a test checks the presets
			}
		}
	}
	if s.dialect == Java {
		s.delivery.partitioner = "murmur2_random"
	}
	s.Cluster.AutoCreateTopics = s.dialect == Binding && s.role == Producer
}

func (s *Settings) apply(table []section, e Entry) error {
	sec, k := find(table, e.Key)
	var err error
	switch {
	case k == nil:
		return unknown(table, e)
	case k.flags&javaOnly != 0 && s.dialect != Java && strings.Contains(e.Key, "store."):
		if e.Value != "" {
			err = unsupported(toPEM)
		}
	case k.flags&javaOnly != 0 && s.dialect != Java:
		err = errors.New("only the Java client knows this key: remove it, or load the file in the Java dialect")
	case sec.class == honoured:
		err = s.honour(sec, k, e)
	case sec.class == refused && e.Value != "" && (k.value.set == nil || k.value.set(e.Value) != nil):
		err = unsupported(k.doc)
	case strings.HasSuffix(e.Key, "auto.commit.enable"):
		s.warn(e, "has no effect; enable.auto.commit turns automatic commits on and off")
	}
	if err != nil {
		return errors.New(e.about(err.Error()))
	}
	return nil
}

var (
	placeholder = regexp.MustCompile(`\{\{.*\}\}|\$\{.+\}|^<[\w -]+>$`)
	decorated   = regexp.MustCompile(`^".*"$|^'.*'$|\s#`)
)

const (
	unfilled = "the value looks like a placeholder that was not filled in"
	literal  = "quotes, and a # after the =, are part of the value"
)

func (s *Settings) honour(sec *section, k *key, e Entry) error {
	first, twice := s.given[k.name()]
	if same := first.Value == e.Value || k.name() == "acks" && allAcks(first.Value) && allAcks(e.Value); twice && !same {
		return fmt.Errorf("is another name for %s, which has a different value: keep one", first.Key)
	}
	s.given[k.name()] = e
	switch err := k.value.set(e.Value); {
	case err != nil && decorated.MatchString(e.Value):
		return fmt.Errorf("%w; %s", err, literal)
	case err != nil:
		return err
	case placeholder.MatchString(e.Value):
		s.warn(e, unfilled)
	case e.Where != "" && k.name() != "sasl.jaas.config" && decorated.MatchString(e.Value):
		s.warn(e, literal)
	case sec.roles&s.role == 0 && s.role != Admin:
		s.warn(e, "is for a "+strings.ToLower(sec.title)+", and has no effect on this client")
	case k.flags&compatOnly != 0 && s.dialect != Binding:
		s.warn(e, "only compat/kafka acts on this key")
	}
	return nil
}

func unsupported(remedy string) error { return errors.New("is not supported. " + remedy) }

func unknown(table []section, e Entry) error {
	if e.Where != "" && (!keyShape.MatchString(e.Key) || strings.Trim(e.Value, "=") == "") {
		return fmt.Errorf("%s: no such configuration key (it is not shown, as it may be part of a secret from the line before)", e.Where)
	}
	complaint := "no such configuration key"
	respelled := strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(strings.TrimSpace(e.Key)))
	for _, guess := range []string{respelled, respelled + "s", respelled + ".ms", strings.TrimSuffix(respelled, "s")} {
		if sec, _ := find(table, guess); sec != nil && sec.class == honoured {
			complaint += "; did you mean " + guess + "?"
			break
		}
	}
	e.Key = fmt.Sprintf("%.100q", e.Key)
	return errors.New(e.about(complaint))
}

func (s *Settings) warn(e Entry, complaint string) {
	s.Warnings = append(s.Warnings, e.about(complaint))
}

// Has reports whether a key, named as its row first names it, was given.
func (s *Settings) Has(name string) bool {
	_, given := s.given[name]
	return given
}

// entry returns the first of the keys that was given, or else the first by its name alone.
func (s *Settings) entry(names ...string) Entry {
	for _, name := range names {
		if e, given := s.given[name]; given {
			return e
		}
	}
	return Entry{Key: names[0]}
}

// blame returns an error about the first of the keys that was given.
func (s *Settings) blame(complaint string, names ...string) error {
	return errors.New(s.entry(names...).about(complaint))
}

// GoKeys are the settings of the Go binding itself.
type GoKeys struct {
	DeliveryReports                       bool
	ReportKey, ReportValue, ReportHeaders bool
	ProduceChannelSize, EventsChannelSize int
	EventsChannel, ApplicationRebalance   bool
	LogsChannel                           bool
}

func (g *GoKeys) setReportFields(v string) (err error) {
	g.ReportKey, g.ReportValue, g.ReportHeaders = false, false, false
	for _, word := range list(v) {
		err = cmp.Or(err, choice(&word, "key", "value", "headers", "all", "none").set(word))
		g.ReportKey = g.ReportKey || word == "key" || word == "all"
		g.ReportValue = g.ReportValue || word == "value" || word == "all"
		g.ReportHeaders = g.ReportHeaders || word == "headers" || word == "all"
	}
	return err
}

// Reword names keys where a message of the engines names the fields of a native Config.
var Reword = strings.NewReplacer(
	"Cluster.Brokers", "bootstrap.servers", "Cluster.ClientID", "client.id",
	"Cluster.SoftwareName and SoftwareVersion", "client.software.name and client.software.version",
	"leave Cluster.TLS nil", "correct security.protocol", "Cluster.TLS", "security.protocol and the ssl keys",
	"set Cluster.SASL", "set security.protocol, and sasl.mechanism", "Cluster.SASL", "the sasl keys",
	"Cluster.MaxResponseBytes", "receive.message.max.bytes", "DeliveryTimeout", "message.timeout.ms",
	"raise it, or lower MaxPollRecords", "raise it", "MaxPollInterval", "max.poll.interval.ms",
	"set SkipLost", "set auto.offset.reset", "as SkipLost allows", "as auto.offset.reset allows",
	"Producer.Linger", "linger.ms", "FetchMinBytes", "fetch.min.bytes", "FetchMaxBytes or BufferBytes", "fetch.max.bytes or queued.max.messages.kbytes",
).Replace
