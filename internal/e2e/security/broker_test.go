// Package security_test runs every client against a real broker with TLS, SASL and ACLs.
package security_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/kafka"
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

// The broker's listeners.
const (
	plaintext = "PLAINTEXT"
	tlsOnly   = "TLS"
	mutual    = "MUTUAL"
	mutual12  = "MUTUAL12" // TLS 1.2, which refuses a client at another point
	lapsed    = "LAPSED"   // the broker's certificate has expired
	saslTLS   = "SASLTLS"
	brief     = "BRIEF" // SASL without TLS; sessions last for briefSession
)

const briefSession = 1500 * time.Millisecond

// Every password, token and extension has secret in it. SASLprep would change or refuse unprepped.
const (
	secret    = "hunter2"
	password  = secret + "-plain"
	unprepped = secret + " \u00ad\u2168\u00a0,=\u0007"
)

const valid, expired = 24 * time.Hour, -time.Hour

var (
	issue     = kafka.Certificate
	authority = issue("authority", valid, nil)
	roots     = trusting().RootCAs
)

func trusting(own ...*tls.Certificate) *tls.Config { return kafka.ClientTLS(authority, own...) }

var brokerConfig = func() kafka.Config {
	old := issue("broker", expired, authority)
	p := map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":           "User:ANONYMOUS;User:root;User:CN=root",

		"listener.name.lapsed.ssl.keystore.key":               kafka.KeyPEM(old),
		"listener.name.lapsed.ssl.keystore.certificate.chain": kafka.CertificatePEM(old),
		"listener.name.mutual.ssl.client.auth":                "required",
		"listener.name.mutual12.ssl.client.auth":              "required",
		"listener.name.mutual12.ssl.enabled.protocols":        "TLSv1.2",

		"listener.name.sasltls.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.brief.sasl.enabled.mechanisms":   "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
	}
	maps.Copy(p, kafka.BrokerTLS(authority))
	for mechanism, module := range map[string]string{
		"plain":         `plain.PlainLoginModule required user_root="` + password + `"`,
		"scram-sha-256": "scram.ScramLoginModule required",
		"scram-sha-512": "scram.ScramLoginModule required",
		"oauthbearer": `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"` +
			` unsecuredValidatorAllowableClockSkewMs="60000"`, // on a busy machine, a brief token can expire on its way
	} {
		for _, listener := range []string{"sasltls", "brief"} {
			p["listener.name."+listener+"."+mechanism+".sasl.jaas.config"] = "org.apache.kafka.common.security." + module + ";"
		}
		p["listener.name.brief."+mechanism+".connections.max.reauth.ms"] = fmt.Sprint(briefSession.Milliseconds())
	}
	return kafka.Config{Properties: p, Listeners: []kafka.Listener{
		{Name: tlsOnly, Protocol: "SSL"}, {Name: mutual, Protocol: "SSL"}, {Name: mutual12, Protocol: "SSL"},
		{Name: lapsed, Protocol: "SSL"}, {Name: saslTLS, Protocol: "SASL_SSL"}, {Name: brief, Protocol: "SASL_PLAINTEXT"},
	}}
}()

var scramUsers sync.Once

func broker(t *testing.T) *kafka.Cluster {
	c := kafka.Shared(t, brokerConfig)
	scramUsers.Do(func() { c.AddSCRAMUser(t, "root", unprepped) })
	return c
}

// reach returns the way to a listener. Whatever it logs or prints is searched for secrets.
func reach(t *testing.T, listener string, config *tls.Config, sasl semel.SASL) semel.Cluster {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	cluster := semel.Cluster{
		Brokers: broker(t).ListenerAddrs(listener), TLS: config, SASL: sasl,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	noSecret(t, fmt.Sprintf("%v %+v %#v", cluster, &cluster, cluster))
	t.Cleanup(func() {
		require.NoError(t, log.Close())
		noSecret(t, string(must(os.ReadFile(log.Name()))))
	})
	return cluster
}

var tokenHeader = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))

func noSecret(t *testing.T, text string) {
	t.Helper()
	for _, s := range []string{secret, tokenHeader, "PRIVATE KEY"} {
		assert.False(t, strings.Contains(text, s), "%q is in %s", s, text)
	}
}

// token returns an unsigned JWT, which the broker's default validator accepts.
func token(user string, life time.Duration) string {
	claims := fmt.Appendf(nil, `{"sub":%q,"exp":%.3f}`, user, float64(time.Now().Add(life).UnixMilli())/1000)
	return tokenHeader + "." + base64.RawURLEncoding.EncodeToString(claims) + "."
}

func bearer(user string, life time.Duration) semel.SASL {
	return semel.OAuthBearer(func(context.Context) (string, error) { return token(user, life), nil },
		semel.OAuthExtension{Name: "pool", Value: secret})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), kafka.Patience)
	t.Cleanup(cancel)
	return ctx
}
