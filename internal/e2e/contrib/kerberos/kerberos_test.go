// Package kerberos_test runs contrib/kerberos against a real KDC and a real broker.
package kerberos_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/kerberos"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
)

const password = "correct-horse"

type site struct {
	*kdc
	kafka  *kafka.Cluster
	config kerberos.Config
}

func newSite(t *testing.T) site {
	k := newKDC(t)
	k.admin(t, services, "addprinc -randkey kafka/127.0.0.1")
	k.admin(t, services, "addprinc -randkey +requires_preauth app/node")
	k.admin(t, services, "addprinc -pw "+password+" +requires_preauth app")
	k.admin(t, services, "addprinc -pw "+password+" stranger")
	k.admin(t, people, "addprinc -pw "+password+" +requires_preauth app")
	return site{k, kafka.Start(t, kafka.Config{
		Listeners: []kafka.Listener{{Name: "KERBEROS", Protocol: "SASL_PLAINTEXT"}},
		JVMArgs:   []string{"-Djava.security.krb5.conf=" + k.path("krb5.conf")},
		Properties: map[string]string{
			"authorizer.class.name":                  "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":                            "User:ANONYMOUS;User:app",
			"connections.max.reauth.ms":              "3000",
			"sasl.kerberos.service.name":             "kafka",
			"sasl.kerberos.principal.to.local.rules": "RULE:[1:$1],DEFAULT",
			"listener.name.kerberos.gssapi.sasl.jaas.config": fmt.Sprintf("com.sun.security.auth.module.Krb5LoginModule required "+
				`useKeyTab=true storeKey=true isInitiator=false keyTab="%s" principal="kafka/127.0.0.1@%s";`,
				k.rekey(t, "kafka/127.0.0.1", "broker.keytab"), services),
		},
	}), kerberos.Config{File: k.path("krb5.conf")}}
}

func (s site) cluster(sasl semel.SASL) semel.Cluster {
	return semel.Cluster{Brokers: s.kafka.ListenerAddrs("KERBEROS"), SASL: sasl}
}

// write sends one record through a new producer.
func (s site) write(t *testing.T, cluster semel.Cluster) error {
	topic := s.kafka.Topic(t, 1)
	p, err := producer.New(t.Context(), cluster, producer.Config{})
	if err != nil {
		return err
	}
	defer p.Close(t.Context())
	if _, err = p.SendSync(t.Context(), semel.Message{Topic: topic, Value: []byte("hello")}); err == nil {
		assert.Equal(t, []string{"hello"}, kafka.Values(s.kafka.Read(t, topic, kafka.Committed)))
	}
	return err
}

func TestKerberos(t *testing.T) {
	s := newSite(t)
	t.Run("EveryKindOfLogin", s.everyKindOfLogin)
	t.Run("RefusalsAreFinalAndNameTheCause", s.refusals)
	t.Run("TicketsAndKeysAreRenewedWhileRunning", s.renewal)
	t.Run("AnOutageOfTheKDC", s.outage)
}

func (s site) everyKindOfLogin(t *testing.T) {
	s.run(t, password, "kinit", "-c", s.path("cache"), "app")
	for name, login := range map[string]func() (semel.SASL, error){
		"keytab": func() (semel.SASL, error) {
			return kerberos.Keytab("app/node", s.rekey(t, "app/node", "app.keytab"), s.config)
		},
		"password":      func() (semel.SASL, error) { return kerberos.Password("app@"+services, password, s.config) },
		"cache":         func() (semel.SASL, error) { return kerberos.Cache("FILE:"+s.path("cache"), s.config) },
		"another realm": func() (semel.SASL, error) { return kerberos.Password("app@"+people, password, s.config) },
	} {
		sasl, err := login()
		require.NoError(t, err, name)
		assert.NoError(t, s.write(t, s.cluster(sasl)), name)
	}
}

func (s site) refusals(t *testing.T) {
	for _, c := range []struct {
		principal, password, service, says string
		code                               protocol.Error
	}{
		{"app", "wrong-" + password, "", "PREAUTH_FAILED", protocol.ErrSASLAuthenticationFailed},
		{"stranger", "wrong-" + password, "", "password/keytab incorrect", protocol.ErrSASLAuthenticationFailed},
		{"nobody", password, "", "C_PRINCIPAL_UNKNOWN", protocol.ErrSASLAuthenticationFailed},
		{"app", password, "hdfs", "hdfs/127.0.0.1@" + services, protocol.ErrSASLAuthenticationFailed},
		{"stranger", password, "", "needs an ACL", protocol.ErrClusterAuthorizationFailed},
	} {
		sasl, err := kerberos.Password(c.principal, c.password, kerberos.Config{File: s.config.File, Service: c.service})
		require.NoError(t, err)
		err = s.write(t, s.cluster(sasl))
		require.ErrorContains(t, err, c.says)
		assert.ErrorIs(t, err, c.code)
		assert.False(t, semel.Retriable(err), err)
		assert.NotContains(t, err.Error(), password)
	}
}

// Tickets last two seconds here, and the keys change under a running producer.
func (s site) renewal(t *testing.T) {
	s.admin(t, services, "modprinc -maxlife 2s app/node")
	sasl, err := kerberos.Keytab("app/node", s.rekey(t, "app/node", "app.keytab"), s.config)
	require.NoError(t, err)
	p, err := producer.New(t.Context(), s.cluster(sasl), producer.Config{})
	require.NoError(t, err)
	s.rekey(t, "app/node", "app.keytab")

	topic := s.kafka.Topic(t, 1)
	issued := func() int { return strings.Count(s.process.Stderr(), "app/node@"+services+" for kafka/") }
	var sent []string
	before := issued()
	kafka.Await(t, "two more tickets", func(ctx context.Context) error {
		sent = append(sent, fmt.Sprint(len(sent)))
		_, err := p.SendSync(ctx, semel.Message{Topic: topic, Value: []byte(sent[len(sent)-1])})
		require.NoError(t, err)
		if n := issued() - before; n < 2 {
			return fmt.Errorf("%d so far", n)
		}
		return nil
	})
	require.NoError(t, p.Close(t.Context()))
	assert.Equal(t, sent, kafka.Values(s.kafka.Read(t, topic, kafka.Committed)))
}

func (s site) outage(t *testing.T) {
	warm, err := kerberos.Password("app", password, s.config)
	require.NoError(t, err)
	require.NoError(t, s.write(t, s.cluster(warm)))
	s.process.Kill()
	assert.NoError(t, s.write(t, s.cluster(warm)), "a ticket outlasts the outage")

	cold, err := kerberos.Password("app", password, s.config)
	require.NoError(t, err)
	impatient := s.cluster(cold)
	impatient.DialTimeout = 2 * time.Second
	err = s.write(t, impatient)
	assert.ErrorContains(t, err, "KDC")
	assert.True(t, semel.Retriable(err), err)

	s.start(t)
	assert.NoError(t, s.write(t, s.cluster(cold)))
}
