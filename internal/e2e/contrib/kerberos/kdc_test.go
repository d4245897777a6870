package kerberos_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

// The brokers live in one realm, which trusts the people of another.
const services, people = "SERVICES.TEST", "PEOPLE.TEST"

// kdc is an MIT key distribution centre that serves both realms.
type kdc struct {
	dir, addr string
	process   *kafka.Process
}

func (k *kdc) path(name string) string { return filepath.Join(k.dir, name) }

func newKDC(t *testing.T) *kdc {
	k := &kdc{dir: t.TempDir(), addr: kafka.FreeAddr(t)}
	var realms, databases string
	for _, realm := range []string{services, people} {
		realms += fmt.Sprintf("%s = {\nkdc = %s\n}\n", realm, k.addr)
		databases += fmt.Sprintf("%s = {\ndatabase_name = %s\nkey_stash_file = %[2]s.stash\n}\n", realm, k.path(realm))
	}
	require.NoError(t, os.WriteFile(k.path("krb5.conf"), fmt.Appendf(nil,
		"[libdefaults]\ndefault_realm = %s\nudp_preference_limit = 1\ndns_lookup_kdc = false\ndns_lookup_realm = false\n"+
			"[realms]\n%s[domain_realm]\n127.0.0.1 = %[1]s\n", services, realms), 0o644))
	require.NoError(t, os.WriteFile(k.path("kdc.conf"), fmt.Appendf(nil,
		"[kdcdefaults]\nkdc_listen = \"\"\nkdc_tcp_listen = %s\n[realms]\n%s[logging]\nkdc = STDERR\n", k.addr, databases), 0o644))
	for _, realm := range []string{services, people} {
		k.run(t, "", "kdb5_util", "-r", realm, "-P", "master", "create", "-s")
		k.admin(t, realm, "addprinc -pw trust krbtgt/"+services+"@"+people)
	}
	k.start(t)
	return k
}

func (k *kdc) start(t *testing.T) {
	k.process = kafka.StartProcess(t, k.command("krb5kdc", "-n", "-r", services, "-r", people))
	kafka.Await(t, "the KDC", func(context.Context) error {
		require.True(t, k.process.Running(), k.process.Stderr())
		conn, err := net.Dial("tcp", k.addr)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}

func (k *kdc) command(program string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(program); err != nil {
		program = "/usr/sbin/" + program // Debian's place, which is only on root's PATH
	}
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.path("krb5.conf"), "KRB5_KDC_PROFILE="+k.path("kdc.conf"), "KRB5CCNAME="+k.path("unused"))
	return cmd
}

func (k *kdc) run(t *testing.T, stdin, program string, args ...string) {
	cmd := k.command(program, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s (from Debian's krb5-kdc, krb5-admin-server and krb5-user): %s", program, out)
}

func (k *kdc) admin(t *testing.T, realm, command string) {
	k.run(t, "", "kadmin.local", append([]string{"-r", realm, "-p", "admin"}, strings.Fields(command)...)...)
}

// rekey gives a principal new random keys, and returns the keytab that has only those.
func (k *kdc) rekey(t *testing.T, principal, keytab string) string {
	k.admin(t, services, "ktadd -k "+k.path("new.keytab")+" "+principal)
	require.NoError(t, os.Rename(k.path("new.keytab"), k.path(keytab)))
	return k.path(keytab)
}
