package kafka

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/semel/semel/internal/settings"
)

// ConfigValue is a string, bool, int or fmt.Stringer.
type ConfigValue any //nolint:forbidigo // the binding's type

// ConfigMap holds librdkafka's keys, and the binding's own, which begin with "go.".
type ConfigMap map[string]ConfigValue

const (
	topicPrefix    = "{topic}."
	topicConfigKey = "default.topic.config"
	logsChannelKey = "go.logs.channel"
)

// SetKey sets a key. One that begins with "{topic}." goes into default.topic.config.
func (m ConfigMap) SetKey(key string, value ConfigValue) error {
	name, nested := strings.CutPrefix(key, topicPrefix)
	if !nested {
		m[key] = value
		return nil
	}
	if m[topicConfigKey] == nil {
		m[topicConfigKey] = ConfigMap{}
	}
	inner, ok := m[topicConfigKey].(ConfigMap)
	if !ok {
		return invalid(topicConfigKey + " must be a ConfigMap")
	}
	return inner.SetKey(name, value)
}

// Set is SetKey for "key=value".
func (m ConfigMap) Set(kv string) error {
	key, value, found := strings.Cut(kv, "=")
	if !found {
		return invalid("Expected key=value")
	}
	return m.SetKey(key, value)
}

// Get returns a key's value, or defval. Unless defval is nil, the value must have its type.
func (m ConfigMap) Get(key string, defval ConfigValue) (ConfigValue, error) {
	if name, nested := strings.CutPrefix(key, topicPrefix); nested {
		inner, _ := m[topicConfigKey].(ConfigMap)
		return inner.Get(name, defval)
	}
	value, found := m[key]
	if !found {
		return defval, nil
	}
	if defval != nil && reflect.TypeOf(value) != reflect.TypeOf(defval) {
		return nil, invalid(fmt.Sprintf("%s expects type %T, not %T", key, defval, value))
	}
	return value, nil
}

// Format prints the map without the values that may be secrets. The binding has no such method.
func (m ConfigMap) Format(w fmt.State, verb rune) {
	shown := make(map[string]ConfigValue, len(m))
	for key, value := range m {
		if shown[key] = value; key != topicConfigKey && !settings.Printable(key) {
			shown[key] = "[redacted]"
		}
	}
	fmt.Fprintf(w, fmt.FormatString(w, verb), shown)
}

// goKeys are the binding's own: a value of the type that each wants, and the clients that take it.
var goKeys = map[string]struct {
	like  ConfigValue
	roles settings.Role
}{
	"go.batch.producer":               {false, settings.Producer},
	"go.delivery.reports":             {false, settings.Producer},
	"go.delivery.report.fields":       {"", settings.Producer},
	"go.produce.channel.size":         {0, settings.Producer},
	"go.events.channel.size":          {0, settings.Producer | settings.Consumer},
	"go.events.channel.enable":        {false, settings.Consumer},
	"go.application.rebalance.enable": {false, settings.Consumer},
	"go.logs.channel.enable":          {false, settings.Everyone},
	logsChannelKey:                    {(chan LogEvent)(nil), settings.Everyone},
}

// entries returns m as text, in order, without the channel for logs.
func (m ConfigMap) entries(role settings.Role, prefix string) (entries []settings.Entry, err error) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if own, isOwn := goKeys[key]; isOwn {
			if own.roles&role == 0 {
				return nil, invalid(key + " is not a key of this kind of client")
			}
			if _, err := m.Get(key, own.like); err != nil {
				return nil, err
			}
		}
		inner, nested := m[key].(ConfigMap)
		switch m[key].(type) {
		case string, bool, int, fmt.Stringer:
			entries = append(entries, settings.Entry{Key: prefix + key, Value: fmt.Sprint(m[key])})
		default:
			if nested && key == topicConfigKey && prefix == "" {
				more, err := inner.entries(0, "topic.")
				if err != nil {
					return nil, err
				}
				entries = append(entries, more...)
			} else if key != logsChannelKey {
				return nil, invalid(fmt.Sprintf("Invalid value type %T for key %s (expected string,bool,int,ConfigMap)", m[key], key))
			}
		}
	}
	return entries, nil
}

// LoadConfigMap reads a properties file in librdkafka's dialect. It gives the "go." keys their
// types, and leaves out other tools' keys as properties.Load does. The binding has no such function.
func LoadConfigMap(path string, foreign ...string) (*ConfigMap, error) {
	entries, err := settings.ReadFile(path, settings.Binding)
	if err == nil {
		entries, _ = settings.SetAside(entries, foreign)
		err = settings.Check(entries, settings.Binding)
	}
	if err != nil {
		return nil, invalid(err.Error())
	}
	m := ConfigMap{}
	for _, e := range entries {
		switch m[e.Key] = e.Value; goKeys[e.Key].like.(type) {
		case bool:
			m[e.Key], _ = strconv.ParseBool(strings.ToLower(e.Value)) // it has been checked
		case int:
			m[e.Key], _ = strconv.Atoi(e.Value)
		}
	}
	return &m, nil
}
