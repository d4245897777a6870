package security_test

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
)

func TestEveryRoleWorksOverEveryMechanism(t *testing.T) {
	own := issue("root", valid, authority)
	for name, cluster := range map[string]semel.Cluster{
		"TLS":                     reach(t, tlsOnly, trusting(), nil),
		"TLS without checks":      reach(t, lapsed, &tls.Config{InsecureSkipVerify: true}, nil),
		"mutual TLS":              reach(t, mutual, trusting(own), nil),
		"mutual TLS 1.2":          reach(t, mutual12, trusting(own), nil),
		"PLAIN":                   reach(t, saslTLS, trusting(), semel.Plain("root", password)),
		"SCRAM-SHA-256 unprepped": reach(t, saslTLS, trusting(), semel.ScramSHA256("root", unprepped)),
		"SCRAM-SHA-512 unprepped": reach(t, saslTLS, trusting(), semel.ScramSHA512("root", unprepped)),
		"OAUTHBEARER":             reach(t, saslTLS, trusting(), bearer("root", valid)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, r := range roles {
				r.succeeds(t, newJob(t), cluster)
			}
		})
	}
}

// The producer starts as a principal that may write only to one topic, and ends as one that may write to all.
func TestCertificatesRotateWithoutARestart(t *testing.T) {
	j := newJob(t)
	j.allow(t, "User:CN="+j.txn, need{"topic", j.input, "Write"})
	var current atomic.Pointer[tls.Certificate]
	current.Store(issue(j.txn, valid, authority))
	var halfWritten atomic.Bool
	config := trusting()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if halfWritten.Swap(false) {
			return nil, errors.New("the key does not match the certificate")
		}
		return current.Load(), nil
	}
	cluster := reach(t, mutual, config, nil)
	cluster.IdleTimeout = time.Nanosecond // no connection is used twice
	p, err := producer.New(patient(t), cluster, producer.Config{})
	require.NoError(t, err)
	defer p.Close(patient(t))
	_, err = p.SendSync(patient(t), j.good())
	require.ErrorContains(t, err, "needs an ACL")

	halfWritten.Store(true)
	current.Store(issue("root", valid, authority))
	kafka.Await(t, "the new certificate to be used", func(ctx context.Context) error {
		_, err := p.SendSync(ctx, j.good())
		return err
	})
	assert.Equal(t, []string{"good"}, kafka.Values(j.kafka.Read(t, j.output, kafka.Committed)))
}
