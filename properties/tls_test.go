package properties

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"
)

func armour(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// identity is a self-signed certificate for the host "broker".
type identity struct {
	key *ecdsa.PrivateKey
	der []byte
}

func newIdentity(t *testing.T) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"broker"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	return identity{key, der}
}

func (id identity) certificate() string { return armour("CERTIFICATE", id.der) }

// handshake connects to a server with this identity, under the given name.
func (id identity) handshake(config *tls.Config, host string) error {
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		defer far.Close()
		_ = tls.Server(far, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{id.der}, PrivateKey: id.key}}}).Handshake()
	}()
	config = config.Clone()
	config.ServerName = host
	return tls.Client(near, config).Handshake()
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return filepath.ToSlash(path)
}

func TestSkippingTheHostNameStillVerifiesTheChain(t *testing.T) {
	broker, impostor := newIdentity(t), newIdentity(t)
	path := write(t, "\ufeff"+broker.certificate())
	strict := load(t, "security.protocol=ssl\nssl.ca.location="+filepath.Dir(path), Librdkafka).Cluster.TLS
	require.NoError(t, broker.handshake(strict, "broker"))
	require.Error(t, broker.handshake(strict, "other"))

	lax := load(t, "security.protocol=SSL\nssl.endpoint.identification.algorithm=\nssl.truststore.type=PEM\nssl.truststore.location="+path, Java).Cluster.TLS
	require.NoError(t, broker.handshake(lax, "other"))
	require.Error(t, impostor.handshake(lax, "broker"))
}

func TestClientKeys(t *testing.T) {
	id := newIdentity(t)
	bare, err := x509.MarshalECPrivateKey(id.key)
	require.NoError(t, err)
	modern, err := pkcs8.MarshalPrivateKey(id.key, []byte("SECRET"), nil)
	require.NoError(t, err)
	legacy, err := x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", bare, []byte("SECRET"), x509.PEMCipherAES256) //nolint:staticcheck // such keys exist
	require.NoError(t, err)
	continued := func(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", " \\\n  ") }
	encrypted, chain := armour("ENCRYPTED PRIVATE KEY", modern), "\nssl.certificate.location="+write(t, id.certificate())
	for name, keys := range map[string]string{
		"bare":   "ssl.key.location=" + write(t, armour("EC PRIVATE KEY", bare)) + chain,
		"PKCS#8": "ssl.key.location=" + write(t, encrypted) + chain,
		"legacy": "ssl.key.location=" + write(t, string(pem.EncodeToMemory(legacy))) + chain,
		"store":  "ssl.keystore.type=PEM\nssl.keystore.location=" + write(t, id.certificate()+encrypted),
		"inline": "ssl.keystore.key=" + continued(encrypted) + "\nssl.keystore.certificate.chain=" + continued(id.certificate()),
	} {
		config, err := read("security.protocol=SSL\nssl.key.password=SECRET\n"+keys, Java)
		require.NoError(t, err, name)
		assert.True(t, id.key.Equal(config.Cluster.TLS.Certificates[0].PrivateKey), name)
	}
	_, err = read("security.protocol=SSL\nssl.key.password=wrong\nssl.key.location="+write(t, encrypted)+chain, Java)
	assert.ErrorContains(t, err, "f:3: ssl.key.location: the key cannot be decrypted")
}
