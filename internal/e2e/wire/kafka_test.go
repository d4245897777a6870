package wire

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/protocol"
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

func TestTheGeneratedFilesAreCurrent(t *testing.T) {
	c, fresh := kafka.Shared(t, kafka.Config{}), t.TempDir()
	jar := filepath.Join(filepath.Dir(c.ClassPath()), "kafka-clients-"+c.Version()+".jar")
	out, err := exec.Command("go", "run", "github.com/semel/semel/internal/protogen", "-jar", jar, "-out", fresh).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, generated(t, fresh), generated(t, "../../../protocol"))
}

func generated(t *testing.T, dir string) map[string]string {
	paths, err := filepath.Glob(filepath.Join(dir, "gen_*.go"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	files := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		files[filepath.Base(path)] = string(text)
	}
	return files
}

func TestErrorCodesAreKafkas(t *testing.T) {
	want := kafka.Shared(t, kafka.Config{}).RunJava(t, "", kafka.JavaSource(t, `public class Codes {
		public static void main(String[] args) {
			for (var e : org.apache.kafka.common.protocol.Errors.values())
				System.out.println(e.code() + " " + e.name() + " " + (e.exception() instanceof org.apache.kafka.common.errors.RetriableException));
		}
	}`))
	var got strings.Builder
	for code := protocol.ErrUnknownServerError; !strings.HasPrefix(code.Name(), "ERROR_CODE"); code++ {
		fmt.Fprintln(&got, int16(code), code.Name(), code.Retriable())
	}
	assert.Equal(t, want, got.String())
}
