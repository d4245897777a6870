package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const semel, version = "github.com/semel/semel", "v0.1.0"

// run returns the standard output of a program that succeeds.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &log
	out, err := cmd.Output()
	require.NoError(t, err, "%s %s in %s:\n%s", program, args, dir, &log)
	return strings.TrimSpace(string(out))
}

// checkout returns the project's root, and the directories of the modules that users install.
func checkout(t *testing.T) (root string, modules []string) {
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	contrib, err := os.ReadDir(filepath.Join(root, "contrib"))
	require.NoError(t, err)
	modules = []string{""}
	for _, entry := range contrib {
		if entry.IsDir() {
			modules = append(modules, "contrib/"+entry.Name())
		}
	}
	return root, modules
}

// user returns the environment of someone who has never seen the checkout. Other modules come
// from this machine's download cache, so nothing is asked of the network. With -trimpath, builds
// share their compiled packages although each has a module cache of its own.
func user(t *testing.T, proxies ...string) []string {
	root, modules := checkout(t)
	for _, dir := range modules {
		run(t, filepath.Join(root, dir), []string{"GOWORK=off"}, "go", "mod", "download")
	}
	proxies = append(proxies, "file://"+run(t, root, nil, "go", "env", "GOMODCACHE")+"/cache/download")
	return []string{
		"CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -modcacherw -ldflags=-s", "GOMODCACHE=" + t.TempDir(), "GOBIN=" + t.TempDir(),
		"GOPROXY=" + strings.Join(proxies, ","), "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=",
	}
}

// fromZips publishes each module as a module proxy would.
func fromZips(t *testing.T) []string {
	proxy := t.TempDir()
	root, modules := checkout(t)
	for _, dir := range modules {
		name := path.Join(semel, dir)
		versions := filepath.Join(proxy, name, "@v")
		require.NoError(t, os.MkdirAll(versions, 0o755))
		var archive strings.Builder
		require.NoError(t, zip.CreateFromDir(&archive, module.Version{Path: name, Version: version}, filepath.Join(root, dir)))
		mod, err := os.ReadFile(filepath.Join(root, dir, "go.mod"))
		require.NoError(t, err)
		for file, content := range map[string]string{
			"list": version, version + ".info": fmt.Sprintf(`{"Version":%q}`, version), version + ".mod": string(mod), version + ".zip": archive.String(),
		} {
			require.NoError(t, os.WriteFile(filepath.Join(versions, file), []byte(content), 0o644))
		}
	}
	return user(t, "file://"+proxy)
}

// fromGit commits the working tree to a new repository with a release's tags, and has git
// find that in place of the project's URL.
func fromGit(t *testing.T) []string {
	repository := t.TempDir()
	root, modules := checkout(t)
	env := []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + semel,
	}
	run(t, repository, env, "git", "init", "--bare")
	git := func(args ...string) {
		run(t, root, env, "git", append([]string{"--git-dir", repository, "--work-tree", root, "-c", "user.name=test", "-c", "user.email=test@localhost"}, args...)...)
	}
	git("add", "--all")
	git("commit", "--message", "Release")
	for _, dir := range modules {
		git("tag", path.Join(dir, version))
	}
	return append(append(user(t), env...), "GONOPROXY="+semel)
}
