package settings

import (
	"slices"
	"strings"
)

// Role is a set of kinds of client.
type Role int

// The roles. Keys about connections belong to Everyone.
const (
	Producer Role = 1 << iota
	Consumer
	Admin
	Everyone = Producer | Consumer | Admin
)

// class says what becomes of a key.
type class int

const (
	honoured class = iota
	ignored        // it only tunes another client's internals
	refused
)

type flags int

const (
	javaOnly   flags = 1 << iota // librdkafka does not know it
	compatOnly                   // no native Config has a place for it
	topicLevel                   // it may have the prefix "topic."
	inFiles                      // its default applies to files too
	secret                       // its value is never printed
)

// A key is one row of the table.
type key struct {
	// names are separated by spaces, and a * in one matches anything. Those of an honoured key are aliases.
	names string
	// value reads the value. A refused key has one only if some values are harmless.
	value value
	flags flags
	// preset is applied by compat/kafka if the key is not given. Otherwise semel's own default stands.
	preset string
	// doc says what the key does, or why it is refused and what to use instead.
	doc string
}

// A section is rows that share a class and roles.
type section struct {
	title string
	class class
	roles Role
	keys  []key
}

// table returns every key, bound to s. The first row that matches a name decides.
func (s *Settings) table() []section {
	return []section{
		{"Connection", honoured, Everyone, s.connectionKeys()},
		{"TLS", honoured, Everyone, s.tlsKeys()},
		{"SASL", honoured, Everyone, s.saslKeys()},
		{"Producer", honoured, Producer, s.producerKeys()},
		{"Consumer", honoured, Consumer, s.consumerKeys()},
		{"Events and logs", honoured, Everyone, s.eventKeys()},
		{"Accepted without effect", ignored, Everyone, ignoredKeys},
		{"Refused", refused, Everyone, refusedKeys},
	}
}

func (k *key) name() string {
	name, _, _ := strings.Cut(k.names, " ")
	return name
}

func (k *key) matches(name string) bool {
	if rest, prefixed := strings.CutPrefix(name, "topic."); prefixed && k.flags&topicLevel != 0 {
		name = rest
	}
	return matchesAny(strings.Fields(k.names), name)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		before, after, wild := strings.Cut(pattern, "*")
		rest, begins := strings.CutPrefix(name, before)
		return name == pattern || wild && begins && strings.HasSuffix(rest, after)
	})
}

func find(table []section, name string) (*section, *key) {
	for i := range table {
		for j := range table[i].keys {
			if k := &table[i].keys[j]; k.matches(name) {
				return &table[i], k
			}
		}
	}
	return nil, nil
}

// Printable reports whether a key's value is known not to be a secret.
func Printable(name string) bool {
	sec, k := find(new(Settings).table(), name)
	return k != nil && sec.class == honoured && k.flags&secret == 0
}

// foreignKeys are other tools' keys that often share a client's file.
var foreignKeys = strings.Fields(`schema.registry.* basic.auth.* bearer.auth.* use.latest.* latest.compatibility.strict
	auto.register.schemas normalize.schemas specific.avro.reader *.subject.name.strategy zookeeper.* confluent.* ksql.*`)

// SetAside separates the entries of other tools, and those that match one of patterns, from Kafka's.
// A key of the table is never set aside, since a wide pattern would then turn off TLS.
func SetAside(entries []Entry, patterns []string) (own, foreign []Entry) {
	table := new(Settings).table()
	for _, e := range entries {
		if matchesAny(foreignKeys, e.Key) || matchesAny(patterns, e.Key) {
			if _, k := find(table, e.Key); k == nil {
				foreign = append(foreign, e)
				continue
			}
		}
		own = append(own, e)
	}
	return own, foreign
}
