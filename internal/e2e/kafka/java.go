package kafka

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// frugalJVM trades peak speed for a short start and little background work.
var frugalJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", "-Xmx768m"}

func (c *Cluster) java(jvmArgs []string, main string, args ...string) *exec.Cmd {
	return exec.Command("java", slices.Concat(jvmArgs, []string{"-cp", c.ClassPath(), main}, args)...)
}

// ClassPath returns the class path of the cluster's release: broker, clients and tools.
func (c *Cluster) ClassPath() string { return filepath.Join(c.jars, "*") }

// Java returns a command, for [StartProcess], that runs main on the cluster's class path. Main is a
// class, such as org.apache.kafka.tools.TransactionsCommand, or the path of a .java file.
func (c *Cluster) Java(main string, args ...string) *exec.Cmd {
	jvmArgs := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dfile.encoding=UTF-8"}
	if !c.config.Benchmark {
		jvmArgs = append(jvmArgs, frugalJVM...)
	}
	return c.java(jvmArgs, main, args...)
}

// RunJava runs [Cluster.Java] to a successful end with the given standard input, and returns its standard output.
func (c *Cluster) RunJava(t T, stdin, main string, args ...string) string {
	t.Helper()
	cmd := c.Java(main, args...)
	cmd.Stdin = strings.NewReader(stdin)
	p := StartProcess(t, cmd)
	require.NoError(t, p.Wait(t), main)
	return p.Stdout()
}

// JavaSource stores a single-file program, and returns a path to use as the main of [Cluster.Java].
func JavaSource(t T, source string) string {
	t.Helper()
	path := filepath.Join(tempDir(t), "Main.java")
	require.NoError(t, os.WriteFile(path, []byte(source), 0o644))
	return path
}
