package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMissingJavaNamesTheInstallCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := start(Config{}.withDefaults())
	assert.ErrorContains(t, err, "apt-get install")
}
