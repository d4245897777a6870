// Package kerberos authenticates to Kafka with SASL/GSSAPI, in pure Go.
//
// Tickets are fetched when a connection needs one and kept for most of their life. The
// keytab or credential cache is read again for each new ticket, so it can be replaced
// while the program runs. Nothing runs in the background, and there is nothing to close.
//
// Kerberos only authenticates: set [semel.Cluster.TLS] to encrypt.
package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/krberror"

	"github.com/semel/semel"
)

// Config says where the KDC is and what the brokers are called. The zero value suits most sites.
type Config struct {
	// File is the krb5.conf. Default $KRB5_CONFIG, or else /etc/krb5.conf.
	File string
	// Service is the brokers' sasl.kerberos.service.name. A broker's principal is
	// Service/host, with the host exactly as it is dialed. Default "kafka".
	Service string
}

// Keytab logs in as principal, "name" or "name@REALM", with the keys in a keytab file.
func Keytab(principal, path string, config Config) (semel.SASL, error) {
	return newMechanism(config, fromKeytab(principal, path))
}

// Password logs in as principal, "name" or "name@REALM", with a password.
func Password(principal, password string, config Config) (semel.SASL, error) {
	return newMechanism(config, fromPassword(principal, password))
}

// Cache uses the login that kinit left in a credential cache file, which something else
// must keep fresh. An empty path means $KRB5CCNAME, or else /tmp/krb5cc_<uid>.
func Cache(path string, config Config) (semel.SASL, error) {
	return newMechanism(config, fromCache(cmp.Or(path, os.Getenv("KRB5CCNAME"), fmt.Sprint("/tmp/krb5cc_", os.Getuid()))))
}

// mechanism reaches its secrets through a function, where no formatting verb can follow.
type mechanism func(ctx context.Context, host string) (ticket, error)

func newMechanism(c Config, load source) (semel.SASL, error) {
	path := cmp.Or(c.File, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	realms, err := safely(func() (*config.Config, error) { return config.Load(path) })
	if _, skipped := errors.AsType[config.UnsupportedDirective](err); err != nil && !skipped {
		return nil, fmt.Errorf("kerberos: reading %q: %w", path, err)
	}
	if _, err := load(realms); err != nil {
		return nil, fmt.Errorf("kerberos: %w", err)
	}
	kept := &wallet{service: cmp.Or(c.Service, "kafka"), load: func() (login, error) { return load(realms) }}
	return mechanism(kept.ticket), nil
}

func (mechanism) Mechanism() string { return "GSSAPI" }
func (m mechanism) String() string  { return m.Mechanism() }

func (m mechanism) Start(ctx context.Context, host string) (semel.SASLStep, error) {
	t, err := m(ctx, host)
	if failure, ok := errors.AsType[krberror.Krberror](err); ok && failure.RootCause != krberror.NetworkingError {
		// The KDC has answered, and only a step's error is final.
		return func([]byte) ([]byte, bool, error) { return nil, false, err }, nil
	}
	if err != nil {
		return nil, err
	}
	return t.exchange(), nil
}

var errDamaged = errors.New("the data is damaged or cut short")

// safely turns a panic into an error: gokrb5's parsers do not check their bounds.
func safely[T any](parse func() (T, error)) (result T, err error) {
	defer func() {
		if recover() != nil {
			err = errDamaged
		}
	}()
	return parse()
}
