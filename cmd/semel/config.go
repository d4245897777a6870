package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/semel/semel/properties"
)

// configure settles which cluster to reach, and how.
func (a *app) configure() error {
	if a.timeout <= 0 {
		return usage("--timeout must be positive")
	}
	if path := cmp.Or(a.config, os.Getenv("SEMEL_CONFIG")); path != "" {
		if err := a.load(path); err != nil {
			return err
		}
	}
	// A flag beats the environment: a file named by one keeps its brokers, and so its credentials go nowhere else.
	brokers := a.brokers
	if a.config == "" || len(a.cluster.Brokers) == 0 {
		brokers = cmp.Or(brokers, os.Getenv("SEMEL_BROKERS"))
	}
	if brokers != "" {
		a.cluster.Brokers = strings.Fields(strings.ReplaceAll(brokers, ",", " "))
	}
	if len(a.cluster.Brokers) == 0 {
		return usage("no brokers: give --brokers or --config, or set SEMEL_BROKERS")
	}
	a.cluster.Logger = slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return nil
}

var dialects = map[string]properties.Dialect{"java": properties.Java, "librdkafka": properties.Librdkafka}

func (a *app) load(path string) error {
	format := cmp.Or(a.format, os.Getenv("SEMEL_CONFIG_FORMAT"), "java")
	dialect, known := dialects[format]
	if !known {
		return usage(fmt.Sprintf("--config-format is java or librdkafka, not %q", format))
	}
	config, err := properties.Load(path, dialect)
	if err != nil {
		return fmt.Errorf("%w\nthe file was read with --config-format %s", err, format)
	}
	for _, warning := range config.Warnings {
		a.note("warning: " + warning)
	}
	a.cluster, a.partitioner = config.Cluster, config.Producer.Partitioner
	return nil
}
