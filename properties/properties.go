// Package properties loads the configuration of librdkafka or the Java client, from a
// .properties file or a map, into semel's own Config values.
//
// Every key is honoured, accepted without effect or refused; docs/properties.md lists them.
// What is left unsaid keeps semel's default, idempotence and read_committed included, with two
// exceptions that follow the dialect: the partitioner, so that keys stay in their partitions,
// and auto.offset.reset, which is latest. Errors and warnings name the file, line and key,
// and never a secret.
package properties

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/settings"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// Dialect says which client the settings were written for. The two read a backslash
// differently and place keys differently, so it is never guessed.
type Dialect int

const (
	// Librdkafka files have key=value lines and # comments. A backslash is an ordinary character.
	Librdkafka = Dialect(settings.Librdkafka)
	// Java files follow java.util.Properties, with escapes and continued lines, but in UTF-8.
	Java = Dialect(settings.Java)
)

// Config is what the settings ask for.
type Config struct {
	// Cluster has no Brokers if bootstrap.servers was not given.
	Cluster  semel.Cluster
	Producer producer.Config
	// Consumer still needs its Topics.
	Consumer consumer.Config
	// Txn has Producer in it, and no ID if transactional.id was not given.
	Txn txn.Config
	// Foreign holds the keys of other tools, such as schema.registry.url.
	Foreign Foreign
	// Warnings are about settings that load but may not do what was meant. Show them to the user.
	Warnings []string
}

// Foreign maps keys to values. It prints as its keys alone, since some values are secrets.
type Foreign map[string]string

// Format implements fmt.Formatter.
func (f Foreign) Format(w fmt.State, _ rune) { fmt.Fprint(w, slices.Sorted(maps.Keys(f))) }

// Load reads the file at path. An unknown key is an error unless it belongs to a well-known
// tool or matches one of foreign, in which a * stands for anything, as in "myapp.*".
func Load(path string, dialect Dialect, foreign ...string) (Config, error) {
	entries, err := settings.ReadFile(path, settings.Dialect(dialect))
	if err != nil {
		return Config{}, err
	}
	return build(entries, dialect, foreign)
}

// Read is [Load] for a file's contents. Errors call it name.
func Read(r io.Reader, name string, dialect Dialect, foreign ...string) (Config, error) {
	entries, err := settings.Read(r, name, settings.Dialect(dialect))
	if err != nil {
		return Config{}, err
	}
	return build(entries, dialect, foreign)
}

// FromMap is [Load] for keys and values, which are taken as they are.
func FromMap(values map[string]string, dialect Dialect, foreign ...string) (Config, error) {
	var entries []settings.Entry
	for _, key := range slices.Sorted(maps.Keys(values)) {
		entries = append(entries, settings.Entry{Key: key, Value: values[key]})
	}
	return build(entries, dialect, foreign)
}

func build(entries []settings.Entry, dialect Dialect, patterns []string) (Config, error) {
	if dialect != Librdkafka && dialect != Java {
		return Config{}, errors.New("the dialect must be properties.Librdkafka or properties.Java")
	}
	own, foreign := settings.SetAside(entries, patterns)
	s, err := settings.Parse(own, settings.Dialect(dialect), settings.Everyone)
	if err != nil {
		return Config{}, err
	}
	config := Config{
		Cluster: s.Cluster, Producer: producer.Config(s.Producer), Consumer: consumer.Config(s.Consumer),
		Foreign: Foreign{}, Warnings: s.Warnings,
	}
	config.Txn = txn.Config{ID: s.TransactionalID, Timeout: s.TransactionTimeout, Producer: config.Producer}
	if !s.AutoCommit || !s.AutoStore {
		config.Consumer.Commits = consumer.Manual
	} else if s.AutoCommitInterval != settings.Never {
		config.Consumer.AutoCommitInterval = s.AutoCommitInterval
	}
	if s.AutoCommit && !s.AutoStore {
		config.Warnings = append(config.Warnings, "enable.auto.offset.store is false, so offsets are committed only by Commit and CommitOffsets")
	}
	for _, e := range foreign {
		config.Foreign[e.Key] = e.Value
	}
	return config, nil
}
