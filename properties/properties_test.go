package properties

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/producer"
)

func read(text string, dialect Dialect, foreign ...string) (Config, error) {
	return Read(strings.NewReader(text), "f", dialect, foreign...)
}

func load(t *testing.T, text string, dialect Dialect) Config {
	t.Helper()
	config, err := read(text, dialect)
	require.NoError(t, err)
	return config
}

// greeting returns the first message of a SASL exchange.
func greeting(t *testing.T, sasl semel.SASL) string {
	t.Helper()
	step, err := sasl.Start(t.Context(), "host")
	require.NoError(t, err)
	message, _, err := step(nil)
	require.NoError(t, err)
	return string(message)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	forms := map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"BOM":              func(s string) string { return "\ufeff" + s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":               func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"no final newline": strings.TrimSpace,
		"padding":          func(s string) string { return strings.ReplaceAll(s, "\n", " \t\n  ") },
		"duplicate":        func(s string) string { return "linger.ms = 9\n" + s },
		"long line":        func(s string) string { return "# " + strings.Repeat("x", 100_000) + "\n" + s },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	}
	for file, dialect := range map[string]Dialect{"cloud": Librdkafka, "java": Java} {
		text, err := os.ReadFile("testdata/" + file + ".properties")
		require.NoError(t, err)
		for name, form := range forms {
			t.Run(file+"/"+name, func(t *testing.T) {
				config := load(t, form(string(text)), dialect)
				assert.Len(t, config.Cluster.Brokers, 2)
				assert.Equal(t, "one.example:9092", config.Cluster.Brokers[0])
				assert.Equal(t, "café", config.Cluster.ClientID)
				assert.NotNil(t, config.Cluster.TLS)
				assert.Equal(t, "\x00KEY123\x00s3cr=t;#+/\\né", greeting(t, config.Cluster.SASL))
				assert.Equal(t, 2500*time.Microsecond, config.Producer.Linger)
				assert.Equal(t, "who:s3cr3t", config.Foreign["basic.auth.user.info"])
				assert.Empty(t, config.Warnings)
				assert.NotContains(t, fmt.Sprintf("%v %+v %#v", config, config, config), "s3cr")
			})
		}
	}
}

const (
	plain = "security.protocol=sasl_plaintext\nsasl.mechanism=PLAIN\n"
	jaas  = plain + "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule "
)

func TestErrorsNameTheLineAndKeyButNoSecret(t *testing.T) {
	for _, c := range []struct {
		dialect    Dialect
		text, want string
	}{
		{Librdkafka, "\nsasl.pasword=SECRET", `f:2: "sasl.pasword": no such configuration key`},
		{Librdkafka, "BOOTSTRAP_SERVERS=a", "did you mean bootstrap.servers?"},
		{Librdkafka, "sasl.password=a\nSECRET", "f:2: the line is not key=value"},
		{Librdkafka, "sasl.password=a\nSECRET==", "f:2: no such configuration key"},
		{Java, "sasl.password=a\nSECRET", "f:2: no such configuration key"},
		{Java, "acks=all\\\nsasl.password=SECRET", "f:1: acks: must be one of"},
		{Java, `sasl.password=SECRET\users`, "f:1: the line has a bad escape"},
		{Java, `sasl.password=SECRET\ud83d\ude00`, "f:1: the value has a damaged character"},
		{Java, "=SECRET", "f:1: the line has no key"},
		{Java, "sasl.password=SECRET\xe9", "save the file as UTF-8"},
		{Java, "\ufeffsasl.password=SECRET\xe9", "save the file as UTF-8"},
		{Java, strings.Repeat("#\n", 3<<20), "larger than 4 MiB"},
		{Librdkafka, "acks=1\nrequest.required.acks=all", "f:2: request.required.acks: is another name for acks"},
		{Librdkafka, "enable.idempotence=true\nacks=1", "f:2: acks: must be all when enable.idempotence is true"},
		{Librdkafka, "transactional.id=a\nenable.idempotence=false", "f:2: enable.idempotence: must be true"},
		{Librdkafka, "transactional.id=a\nmessage.timeout.ms=70000", "f:2: message.timeout.ms: must not exceed"},
		{Librdkafka, "max.poll.interval.ms=1000", "must be at least session.timeout.ms"},
		{Librdkafka, "partition.assignment.strategy=range,cooperative-sticky", "cannot mix"},
		{Librdkafka, "linger.ms=NaN", "f:1: linger.ms: must be a number"},
		{Librdkafka, "max.poll.records=1", "only the Java client knows"},
		{Librdkafka, "bootstrap.servers=user:SECRET@host:9092", "f:1: bootstrap.servers: must be addresses"},
		{Librdkafka, "bootstrap.servers=host:9092 # production", "f:1: bootstrap.servers: must be addresses"},
		{Librdkafka, "bootstrap.servers=SASL_SSL://host:9092", "scheme other than security.protocol"},
		{Librdkafka, "security.protocol=SASL_SSL", "f:1: security.protocol: needs sasl.mechanism"},
		{Librdkafka, "security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI", "contrib/kerberos"},
		{Librdkafka, "security.protocol=SASL_SSL\nsasl.mechanism=plain", "in capitals"},
		{Librdkafka, "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER", "needs sasl.oauthbearer.method=oidc"},
		{Librdkafka, plain + "sasl.password=SECRET", "needs sasl.username"},
		{Librdkafka, "ssl.crl.location=crl.pem", "would not be enforced"},
		{Librdkafka, "ssl.keystore.location=a.p12", "openssl pkcs12"},
		{Librdkafka, "security.protocol=ssl\nssl.ca.location=-----BEGIN PRIVATE KEY-----SECRET", "f:2: ssl.ca.location: must be the path"},
		{Java, "security.protocol=ssl\nssl.truststore.location=a.jks", "f:2: ssl.truststore.location: needs ssl.truststore.type=PEM"},
		{Java, "security.protocol=ssl\nssl.enabled.protocols=TLSv1.1", "neither TLSv1.2 nor TLSv1.3"},
		{Java, "value.serializer=com.example.Avro", "encode them in the program"},
		{Java, jaas + `required username="u" password="SECRET;`, "f:3: sasl.jaas.config: must have one login module"},
		{Java, jaas + `username="u" password="SECRET";`, "a flag such as required"},
		{Java, jaas + "required username=u password=SECRET;\nsasl.username=v", "contradicts"},
		{Java, plain + `sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required keyTab="SECRET";`, "Krb5LoginModule is not supported"},
		{0, "acks=all", "the dialect must be"},
	} {
		_, err := read(c.text, c.dialect)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}

func TestJAASForms(t *testing.T) {
	for options, password := range map[string]string{
		`required username="u" password="a;b=c";`:       "a;b=c",
		`REQUIRED   password = 'a"b'   username = u ; `: `a"b`,
		`required username=u password=p`:                "p",
		`required username="u" password="a\\"b\\\\c";`:  `a"b\c`,
		`required username="u" password="$Connection";`: "$Connection",
	} {
		assert.Equal(t, "\x00u\x00"+password, greeting(t, load(t, jaas+options, Java).Cluster.SASL), options)
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		plain + "sasl.username=u\nsasl.password={{ SECRET }}": "f:4: sasl.password: the value looks like a placeholder",
		jaas + `required username="u" password="<SECRET>";`:   "f:3: sasl.jaas.config: the value looks like a placeholder",
		"sasl.password=SECRET":                                "security.protocol is plaintext, so authentication is off",
		`group.id="a"`:                                        "quotes",
		"group.id=a # b":                                      "a # after",
		"auto.commit.enable=false":                            "enable.auto.commit turns",
		"retries=3":                                           "only compat/kafka",
	} {
		warnings := load(t, text, Librdkafka).Warnings
		require.Len(t, warnings, 1, text)
		assert.Contains(t, warnings[0], want)
		assert.NotContains(t, warnings[0], "SECRET")
	}
}

func TestH1_UnsaidPartitionerFollowsTheDialect(t *testing.T) {
	for dialect, want := range map[Dialect]producer.Partitioner{Librdkafka: producer.CRC32, Java: producer.Murmur2} {
		config := load(t, "", dialect)
		for _, key := range [][]byte{nil, {}, []byte("a"), []byte("order-17")} {
			assert.Equal(t, fmt.Sprint(want("t", key, 1000)), fmt.Sprint(config.Producer.Partitioner("t", key, 1000)))
		}
		assert.Equal(t, producer.Idempotent, config.Producer.Guarantee)
		assert.Equal(t, consumer.Config{Start: consumer.Newest}, config.Consumer)
	}
}

func TestIdempotenceYieldsOnlyToAConflict(t *testing.T) {
	for text, want := range map[string]producer.Guarantee{
		"acks=-1\nretries=3\nmax.in.flight=5": producer.Idempotent,
		"enable.idempotence=false":            producer.AtLeastOnce,
		"retries=0":                           producer.AtLeastOnce,
		"max.in.flight=6":                     producer.AtLeastOnce,
		"acks=1":                              producer.LeaderAck,
		"topic.request.required.acks=0":       producer.NoAck,
	} {
		assert.Equal(t, want, load(t, text, Librdkafka).Producer.Guarantee, text)
	}
}

func TestJavaConsumer(t *testing.T) {
	config, err := FromMap(map[string]string{
		"group.id": "g", "auto.offset.reset": "earliest", "enable.auto.commit": "false", "fetch.max.wait.ms": "0",
		"isolation.level": "READ_UNCOMMITTED", "session.timeout.ms": "10000", "bootstrap.servers": "PLAINTEXT://a:1 [::1]",
		"partition.assignment.strategy": "org.apache.kafka.clients.consumer.RangeAssignor, org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
	}, Java)
	require.NoError(t, err)
	assert.Equal(t, []string{"a:1", "[::1]"}, config.Cluster.Brokers)
	assert.Equal(t, consumer.Config{
		Group: "g", Commits: consumer.Manual, FetchMaxWait: time.Millisecond, ReadUncommitted: true,
		SessionTimeout: 10 * time.Second, Assignors: []consumer.Assignor{consumer.Range, consumer.CooperativeSticky},
	}, config.Consumer)
}

func TestTransactions(t *testing.T) {
	config := load(t, "transactional.id=billing-0\ntransaction.timeout.ms=9000\ncompression.codec=LZ4", Librdkafka).Txn
	assert.Equal(t, "billing-0", config.ID)
	assert.Equal(t, 9*time.Second, config.Timeout)
	assert.Equal(t, producer.LZ4, config.Producer.Compression)
}

func TestAWidePatternDoesNotSetAsideSecurity(t *testing.T) {
	config, err := read("myapp.port=1\nsecurity.protocol=SSL", Librdkafka, "*")
	require.NoError(t, err)
	assert.NotNil(t, config.Cluster.TLS)
	assert.Equal(t, Foreign{"myapp.port": "1"}, config.Foreign)
}

func TestOIDCTokensAreFetchedAndCached(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s.%s.%s.%d","expires_in":600}`, id, secret, r.FormValue("scope"), calls.Add(1))
	}))
	defer server.Close()
	config, err := FromMap(map[string]string{
		"security.protocol": "sasl_ssl", "sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.method": "OIDC",
		"sasl.oauthbearer.client.id": "id", "sasl.oauthbearer.client.secret": "pw", "sasl.oauthbearer.scope": "kafka",
		"sasl.oauthbearer.extensions": "cluster=a, pool=b", "sasl.oauthbearer.token.endpoint.url": server.URL,
		"https.ca.pem": armour("CERTIFICATE", server.Certificate().Raw),
	}, Librdkafka)
	require.NoError(t, err)
	for range 2 {
		assert.Equal(t, "n,,\x01auth=Bearer id.pw.kafka.1\x01cluster=a\x01pool=b\x01\x01", greeting(t, config.Cluster.SASL))
	}
}

func FuzzRead(f *testing.F) {
	for _, file := range []string{"cloud", "java"} {
		text, err := os.ReadFile("testdata/" + file + ".properties")
		require.NoError(f, err)
		f.Add(string(text), file == "java")
	}
	f.Add("security.protocol=ssl\nssl.ca.pem=-----BEGIN CERTIFICATE-----AA==-----END CERTIFICATE-----", false)
	f.Add("\\\n\\\n a\\ b:\\u0041\\", true)
	f.Fuzz(func(t *testing.T, text string, java bool) {
		if strings.Contains(text, "location") {
			t.Skip("it would open whatever path the fuzzer made up")
		}
		dialect := map[bool]Dialect{false: Librdkafka, true: Java}[java]
		config, err := read(text, dialect)
		if err != nil {
			assert.NotEmpty(t, err.Error())
			return
		}
		if !strings.ContainsAny(text, "\r\x00") && !strings.HasPrefix(text, "\xff") && !strings.HasPrefix(text, "\xfe") {
			windows := load(t, strings.ReplaceAll(text, "\n", "\r\n"), dialect)
			assert.Equal(t, config.Consumer, windows.Consumer)
			assert.Equal(t, config.Warnings, windows.Warnings)
		}
	})
}
