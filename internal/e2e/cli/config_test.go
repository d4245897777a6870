package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPropertiesFileNamesTheClusterAndTheCredentials(t *testing.T) {
	c := lax(t)
	topic := c.Topic(t, 1)
	file := func(credentials string) string {
		path := filepath.Join(t.TempDir(), "client.properties")
		text := "bootstrap.servers=" + c.ListenerAddrs("SECURE")[0] + "\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n" + credentials
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	// SEMEL_BROKERS names the listener without SASL, so these pass only if the file's brokers win.
	java := file("sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\n  username=\"oncall\" password=\"s3cret\";\n")
	assert.Contains(t, succeed(t, c, "topic", "list", "--command-config", java), topic)
	assert.Contains(t, succeed(t, c, "topic", "list", "--config-format", "librdkafka", "--config", file("sasl.username=oncall\nsasl.password=s3cret\n")), topic)

	wrong := run(t, c, "", "topic", "list", "--config-format", "librdkafka", "--config", file("sasl.username=oncall\nsasl.password=hunter2\n"))
	assert.Equal(t, 1, wrong.code)
	assert.Contains(t, wrong.log, "SASL_AUTHENTICATION_FAILED")
	assert.NotContains(t, wrong.log, "hunter2")
	fail(t, c, "missing.properties", "topic", "list", "--config", filepath.Join(t.TempDir(), "missing.properties"))
}
