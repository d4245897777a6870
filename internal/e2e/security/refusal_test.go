package security_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
)

// A mistake in the settings must not look like an outage. The timeouts here are longer than
// the test may take, so only a refusal can end a call.
func TestF5_RefusalsFailAtOnceAndNameTheCause(t *testing.T) {
	j, wrong, stranger := newJob(t), secret+"-wrong", issue("stranger", valid, nil)
	insisting := func(c *tls.Certificate) *tls.Config {
		return &tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c, nil }}
	}
	for name, c := range map[string]struct {
		listener string
		tls      *tls.Config
		sasl     semel.SASL
		says     string
	}{
		"wrong PLAIN password":       {saslTLS, trusting(), semel.Plain("root", wrong), "Invalid username or password"},
		"wrong SCRAM password":       {saslTLS, trusting(), semel.ScramSHA256("root", wrong), "invalid credentials"},
		"unknown SCRAM user":         {saslTLS, trusting(), semel.ScramSHA512("nobody", wrong), "invalid credentials"},
		"expired token":              {saslTLS, trusting(), bearer("root", expired), "invalid_token"},
		"mechanism not offered":      {brief, nil, semel.ScramSHA256("root", unprepped), "offers the mechanisms .*SCRAM-SHA-512"},
		"no SASL":                    {saslTLS, trusting(), nil, "requires authentication"},
		"SASL where there is none":   {tlsOnly, trusting(), semel.Plain("root", password), "does not use SASL"},
		"plaintext to TLS":           {tlsOnly, nil, nil, "expects TLS"},
		"plaintext and SASL to TLS":  {saslTLS, nil, semel.Plain("root", password), "expects TLS"},
		"TLS to plaintext":           {plaintext, trusting(), nil, "does not speak TLS"},
		"TLS to SASL in plaintext":   {brief, trusting(), semel.Plain("root", password), "does not speak TLS"},
		"expired broker certificate": {lapsed, trusting(), nil, "certificate has expired"},
		"unknown authority":          {tlsOnly, &tls.Config{RootCAs: x509.NewCertPool()}, nil, "unknown authority"},
		"another name":               {tlsOnly, &tls.Config{RootCAs: roots, ServerName: "other.test"}, nil, "other.test"},
		"no client certificate":      {mutual, trusting(), nil, "asks for a client certificate"},
		"none, on TLS 1.2":           {mutual12, trusting(), nil, "asks for a client certificate"},
		"expired client certificate": {mutual, trusting(issue("root", expired, authority)), nil, "client certificate .* expired"},
		"expired, on TLS 1.2":        {mutual12, trusting(issue("root", expired, authority)), nil, "client certificate .* expired"},
		"foreign client certificate": {mutual, trusting(issue("root", valid, stranger)), nil, "asks for a client certificate.*CN=authority"},
		"foreign, but sent anyway":   {mutual, insisting(issue("root", valid, stranger)), nil, "client certificate .*CN=stranger"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := reach(t, c.listener, c.tls, c.sasl)
			cluster.DialTimeout = time.Hour
			for _, r := range roles {
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				defer cancel()
				err := r.run(j, ctx, cluster)
				require.NoError(t, ctx.Err(), "%s: %v", r.name, err)
				require.Error(t, err, r.name)
				require.Regexp(t, c.says, err.Error(), r.name)
				assert.False(t, semel.Retriable(err), r.name)
				noSecret(t, err.Error())
			}
		})
	}
}

// A broker that restarts in mid-handshake is no wrong password.
func TestF5_ADisconnectIsRetriedAndNamed(t *testing.T) {
	t.Parallel()
	network := faultnet.New(nil)
	defer network.Close()
	cluster := reach(t, brief, nil, semel.ScramSHA512("root", unprepped))
	cluster.Dial = network.Dial
	for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate} {
		cut := network.Once(key, faultnet.DropReply)
		roles[0].succeeds(t, newJob(t), cluster)
		assert.Equal(t, 1, cut.Hits())
	}

	network.On(kmsg.SASLAuthenticate, faultnet.DropRequest)
	cluster.DialTimeout = 5 * time.Second
	_, err := producer.New(t.Context(), cluster, producer.Config{})
	assert.Regexp(t, "SASL SCRAM-SHA-512 .* closed the connection", err)
	assert.NotErrorIs(t, err, protocol.ErrSASLAuthenticationFailed)
	assert.True(t, semel.Retriable(err))
}

// hangingUp closes a connection after its first write.
type hangingUp struct{ net.Conn }

func (c hangingUp) Write(p []byte) (int, error) {
	defer c.Close()
	return c.Conn.Write(p)
}

func TestF5_ACutTLSHandshakeIsNotTakenForAPlaintextPort(t *testing.T) {
	cluster := reach(t, tlsOnly, trusting(), nil)
	var dials atomic.Int32
	cluster.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil && dials.Add(1) == 1 {
			conn = hangingUp{conn}
		}
		return conn, err
	}
	roles[0].succeeds(t, newJob(t), cluster)
}

func TestATokenThatCannotBeFetchedIsTriedAgain(t *testing.T) {
	var calls atomic.Int32
	roles[0].succeeds(t, newJob(t), reach(t, saslTLS, trusting(), semel.OAuthBearer(func(context.Context) (string, error) {
		if calls.Add(1) < 3 {
			return "", errors.New("the identity provider is down")
		}
		return token("root", valid), nil
	})))
}

// damaging flips a bit of the next large write once it is armed.
type damaging struct {
	net.Conn
	armed *atomic.Bool
}

func (c damaging) Write(p []byte) (int, error) {
	if len(p) > 1000 && c.armed.Swap(false) {
		p = bytes.Clone(p)
		p[len(p)-1] ^= 1
	}
	return c.Conn.Write(p)
}

// A damaged TLS record ends the connection, as a bad certificate does, but the next one works.
func TestF5_ADamagedTLSRecordCostsOnlyTheConnection(t *testing.T) {
	j, ctx, cluster := newJob(t), patient(t), reach(t, tlsOnly, trusting(), nil)
	var armed atomic.Bool
	cluster.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return damaging{conn, &armed}, err
	}
	p, err := producer.New(ctx, cluster, producer.Config{})
	require.NoError(t, err)
	defer p.Close(ctx)
	large := j.good()
	large.Key = make([]byte, 1000)
	for _, damage := range []bool{false, true} {
		armed.Store(damage)
		_, err = p.SendSync(ctx, large)
		require.NoError(t, err)
	}
	assert.False(t, armed.Load())
	assert.Equal(t, []string{"good", "good"}, kafka.Values(j.kafka.Read(t, j.output, kafka.Committed)))
}
