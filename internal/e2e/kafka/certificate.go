package kafka

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Certificate makes a certificate for the loopback address; without a signer, an authority's.
func Certificate(name string, life time.Duration, signer *tls.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(life),
		IsCA: signer == nil, BasicConstraintsValid: true,
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

// ClientTLS returns a configuration that trusts authority, and has the given certificates of its own.
func ClientTLS(authority *tls.Certificate, own ...*tls.Certificate) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(authority.Leaf)
	for _, c := range own {
		config.Certificates = append(config.Certificates, *c)
	}
	return config
}

// BrokerTLS returns the [Config.Properties] of brokers that trust authority, and have a certificate from it.
func BrokerTLS(authority *tls.Certificate) map[string]string {
	own := Certificate("broker", time.Until(authority.Leaf.NotAfter), authority)
	return map[string]string{
		"ssl.keystore.type": "PEM", "ssl.keystore.key": KeyPEM(own), "ssl.keystore.certificate.chain": CertificatePEM(own),
		"ssl.truststore.type": "PEM", "ssl.truststore.certificates": CertificatePEM(authority),
	}
}

// CertificatePEM returns c without its key.
func CertificatePEM(c *tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw}))
}

// KeyPEM returns c's private key, as PKCS#8.
func KeyPEM(c *tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(c.PrivateKey))}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
