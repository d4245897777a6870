// Package compat compares compat/kafka with confluent-kafka-go on real Kafka.
package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

const (
	bindingPath = "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	semelPath   = "github.com/semel/semel/compat/kafka"
)

// A side is one of the two builds of the scenarios.
type side string

const (
	binding side = "binding"
	semel   side = "semel"
)

var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "compat"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	kafka.Main(m, nil)
}

func shared(t *testing.T) *kafka.Cluster {
	const modules = "org.apache.kafka.common.security."
	return kafka.Shared(t, kafka.Config{
		Listeners: []kafka.Listener{{Name: "SASL", Protocol: "SASL_PLAINTEXT"}},
		Properties: map[string]string{
			"listener.name.sasl.sasl.enabled.mechanisms":      "PLAIN,OAUTHBEARER",
			"listener.name.sasl.plain.sasl.jaas.config":       modules + `plain.PlainLoginModule required user_app="right";`,
			"listener.name.sasl.oauthbearer.sasl.jaas.config": modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
		},
	})
}

func goCommand(cgo string, args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %v (the binding needs a C compiler): %w\n%s", args, err, &complaints)
	}
	return out, nil
}

// migrate does what the migration guide says, in an overlay: it rewrites one import.
func migrate() (overlay string, err error) {
	files, _ := filepath.Glob("scenarios/*.go")
	replace := map[string]string{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		replace[file] = filepath.Join(scratch, filepath.Base(file))
		if err := os.WriteFile(replace[file], bytes.ReplaceAll(source, []byte(bindingPath), []byte(semelPath)), 0o600); err != nil {
			return "", err
		}
	}
	text, _ := json.Marshal(map[string]map[string]string{"Replace": replace})
	overlay = filepath.Join(scratch, "overlay.json")
	return overlay, os.WriteFile(overlay, text, 0o600)
}

var build = sync.OnceValue(func() error {
	overlay, err := migrate()
	if err != nil {
		return err
	}
	if _, err := goCommand(cgoForSemel, "build", raceFlag, "-tags=semel", "-overlay", overlay, "-o", filepath.Join(scratch, string(semel)), "./scenarios"); err != nil {
		return err
	}
	_, err = goCommand("1", "build", "-o", filepath.Join(scratch, string(binding)), "./scenarios")
	return err
})

func (s side) start(t *testing.T, c *kafka.Cluster, scenario, prefix string, args ...string) *kafka.Process {
	t.Helper()
	require.NoError(t, build())
	args = append([]string{scenario, c.Bootstrap(), prefix}, args...)
	return kafka.StartProcess(t, exec.Command(filepath.Join(scratch, string(s)), args...))
}
