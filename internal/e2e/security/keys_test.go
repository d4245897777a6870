package security_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	compat "github.com/semel/semel/compat/kafka"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/properties"
)

// keyed is a way to a listener, as the text of a properties file.
type keyed struct{ listener, keys string }

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (k keyed) file(t *testing.T) string {
	return saved(t, "bootstrap.servers="+strings.Join(broker(t).ListenerAddrs(k.listener), ",")+"\n"+k.keys)
}

func (k keyed) load(t *testing.T, dialect properties.Dialect) properties.Config {
	config, err := properties.Load(k.file(t), dialect)
	require.NoError(t, err)
	noSecret(t, fmt.Sprintf("%v %+v %#v", config, &config, config))
	return config
}

func (k keyed) configMap(t *testing.T, more compat.ConfigMap) *compat.ConfigMap {
	config, err := compat.LoadConfigMap(k.file(t))
	require.NoError(t, err)
	maps.Copy(*config, more)
	noSecret(t, fmt.Sprintf("%v %+v %#v", *config, config, config))
	return config
}

func trustedBy(t *testing.T, protocol string) string {
	return "security.protocol=" + protocol + "\nssl.ca.location=" + saved(t, kafka.CertificatePEM(authority)) + "\n"
}

func login(t *testing.T, mechanism, user, password string) string {
	return trustedBy(t, "SASL_SSL") + fmt.Sprintf("sasl.mechanisms=%s\nsasl.username=%s\nsasl.password=%s\n", mechanism, user, password)
}

// clientSecret has characters that form encoding would change. librdkafka sends them as they are.
const clientSecret = secret + "+/="

// oidc starts an identity provider, which repeats a secret that it refuses.
func oidc(t *testing.T, given string) string {
	provider := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, got, _ := r.BasicAuth()
		if got != clientSecret || r.FormValue("grant_type") != "client_credentials" {
			w.WriteHeader(http.StatusUnauthorized)
			assert.NoError(t, json.NewEncoder(w).Encode(map[string]string{"error": "invalid_client", "error_description": got + " is wrong"}))
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token(id, valid))
	}))
	t.Cleanup(provider.Close)
	roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw})
	return trustedBy(t, "SASL_SSL") + "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=root" +
		"\nsasl.oauthbearer.client.secret=" + given + "\nsasl.oauthbearer.extensions=pool=" + secret +
		"\nsasl.oauthbearer.token.endpoint.url=" + provider.URL + "\nhttps.ca.location=" + saved(t, string(roots))
}

func TestLibrdkafkaKeysReachEveryListener(t *testing.T) {
	own, escape := issue("root", valid, authority), strings.NewReplacer("\n", `\n`).Replace
	chain, key := kafka.CertificatePEM(own), kafka.KeyPEM(own)
	for name, k := range map[string]keyed{
		"TLS":                {tlsOnly, trustedBy(t, "ssl")},
		"TLS without checks": {lapsed, "security.protocol=ssl\nenable.ssl.certificate.verification=false"},
		"TLS to any host":    {tlsOnly, trustedBy(t, "ssl") + "ssl.endpoint.identification.algorithm=none"},
		"mutual TLS":         {mutual, trustedBy(t, "ssl") + "ssl.certificate.location=" + saved(t, chain) + "\nssl.key.location=" + saved(t, key)},
		"mutual TLS inline": {mutual12, "security.protocol=ssl\nssl.ca.pem=" + escape(kafka.CertificatePEM(authority)) +
			"\nssl.certificate.pem=" + escape(chain) + "\nssl.key.pem=" + escape(key)},
		"PLAIN":         {saslTLS, login(t, "PLAIN", "root", password)},
		"SCRAM-SHA-256": {saslTLS, login(t, "SCRAM-SHA-256", "root", unprepped)},
		"SCRAM-SHA-512": {saslTLS, login(t, "SCRAM-SHA-512", "root", unprepped)},
		"OIDC":          {saslTLS, oidc(t, clientSecret)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			roles[0].succeeds(t, newJob(t), k.load(t, properties.Librdkafka).Cluster)
			k.copies(t, func(compat.Handle, compat.Event) {})
		})
	}
}

func TestJavaKeysReachEveryListener(t *testing.T) {
	own := issue("root", valid, authority)
	trust := "ssl.truststore.type=PEM\nssl.truststore.location=" + saved(t, kafka.CertificatePEM(authority)) + "\n"
	store := "security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location=" + saved(t, kafka.KeyPEM(own)+kafka.CertificatePEM(own))
	for _, k := range []keyed{
		{mutual, trust + store},
		{mutual12, trust + store + "\nssl.protocol=TLSv1.2"},
		{saslTLS, trust + "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n" +
			"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  username=\"root\" \\\n  password=\"" + unprepped + `";`},
	} {
		roles[0].succeeds(t, newJob(t), k.load(t, properties.Java).Cluster)
	}
}

// copies has compat's clients copy a record in a transaction. Their other events go to serve.
func (k keyed) copies(t *testing.T, serve func(compat.Handle, compat.Event)) {
	j, ctx := newJob(t), patient(t)
	c := must(compat.NewConsumer(k.configMap(t, compat.ConfigMap{"group.id": j.group, "auto.offset.reset": "earliest", "enable.auto.commit": false})))
	defer c.Close()
	p := must(compat.NewProducer(k.configMap(t, compat.ConfigMap{"transactional.id": j.txn})))
	defer p.Close()
	go func() {
		for event := range p.Events() {
			serve(p, event)
		}
	}()
	require.NoError(t, p.InitTransactions(ctx))
	require.NoError(t, c.Subscribe(j.input, nil))
	var in *compat.Message
	for in == nil {
		require.NoError(t, ctx.Err())
		event := c.Poll(100)
		if in, _ = event.(*compat.Message); in == nil {
			serve(c, event)
		}
	}
	require.NoError(t, p.BeginTransaction())
	require.NoError(t, p.Produce(&compat.Message{TopicPartition: compat.TopicPartition{Topic: &j.output}, Value: in.Value}, nil))
	require.NoError(t, p.SendOffsetsToTransaction(ctx, must(c.Position(must(c.Assignment()))), must(c.GetConsumerGroupMetadata())))
	require.NoError(t, p.CommitTransaction(ctx))
	assert.Equal(t, []string{"good"}, kafka.Values(j.kafka.Read(t, j.output, kafka.Committed)))
	assert.Equal(t, map[int32]int64{0: 1}, j.kafka.CommittedOffsets(t, j.group, j.input))
}

func TestCompatAsksTheProgramForTokens(t *testing.T) {
	var asked atomic.Int32
	k := keyed{saslTLS, trustedBy(t, "sasl_ssl") + "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.config=root"}
	k.copies(t, func(client compat.Handle, event compat.Event) {
		if request, ok := event.(compat.OAuthBearerTokenRefresh); ok {
			asked.Add(1)
			assert.NoError(t, client.SetOAuthBearerToken(compat.OAuthBearerToken{
				TokenValue: token(request.Config, valid), Expiration: time.Now().Add(valid), Extensions: map[string]string{"pool": secret},
			}))
		}
	})
	assert.EqualValues(t, 2, asked.Load(), "once by each client")
}

// A message waits while the password is wrong, and is delivered once the program has corrected it.
func TestCompatOutlastsAWrongPassword(t *testing.T) {
	j := newJob(t)
	p := must(compat.NewProducer(keyed{saslTLS, login(t, "SCRAM-SHA-512", "root", secret)}.configMap(t, nil)))
	defer p.Close()
	defer context.AfterFunc(patient(t), p.Close)()
	require.NoError(t, p.Produce(&compat.Message{TopicPartition: compat.TopicPartition{Topic: &j.output}, Value: []byte("good")}, nil))
	for event := range p.Events() {
		if e, ok := event.(compat.Error); ok && e.Code() == compat.ErrAuthentication {
			require.NoError(t, p.SetSaslCredentials("root", unprepped))
		} else if report, ok := event.(*compat.Message); ok {
			require.NoError(t, report.TopicPartition.Error)
			break
		}
	}
	assert.Equal(t, []string{"good"}, kafka.Values(j.kafka.Read(t, j.output, kafka.Committed)))
}

// A program written for the binding learns the cause from an event, and switches on its code.
func TestF5_WrongKeysFailAtOnceAndNameTheCause(t *testing.T) {
	old := issue("root", expired, authority)
	for name, c := range map[string]struct {
		keyed
		code compat.ErrorCode
		says string
	}{
		"wrong password":      {keyed{saslTLS, login(t, "SCRAM-SHA-256", "root", secret)}, compat.ErrAuthentication, "invalid credentials"},
		"wrong client secret": {keyed{saslTLS, oidc(t, secret)}, compat.ErrAuthentication, "invalid_client"},
		"expired broker":      {keyed{lapsed, trustedBy(t, "ssl")}, compat.ErrSsl, "certificate has expired"},
		"expired broker, any host": {
			keyed{lapsed, trustedBy(t, "ssl") + "ssl.endpoint.identification.algorithm=none"}, compat.ErrSsl, "certificate has expired",
		},
		"no client certificate": {keyed{mutual, trustedBy(t, "ssl")}, compat.ErrSsl, "asks for a client certificate"},
		"expired client certificate": {keyed{mutual12, trustedBy(t, "ssl") + "ssl.certificate.location=" + saved(t, kafka.CertificatePEM(old)) +
			"\nssl.key.location=" + saved(t, kafka.KeyPEM(old))}, compat.ErrSsl, "expired at"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			c.keys += "\nsocket.connection.setup.timeout.ms=3600000"
			err := job{}.produce(ctx, c.load(t, properties.Librdkafka).Cluster)
			assert.NoError(t, ctx.Err())
			require.ErrorContains(t, err, c.says)
			noSecret(t, err.Error())

			p := must(compat.NewProducer(c.configMap(t, nil)))
			defer p.Close()
			defer context.AfterFunc(patient(t), p.Close)()
			var seen string
			for event := range p.Events() { // a broker may also hang up before its alert has been read
				seen += event.String() + "\n"
				if e, _ := event.(compat.Error); e.Code() == c.code {
					break
				}
			}
			assert.Contains(t, seen, c.code.String())
			assert.Contains(t, seen, c.says)
			noSecret(t, seen)
		})
	}
}
