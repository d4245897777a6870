package settings

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
)

type tlsKeys struct {
	roots, chain, key          source
	password                   string
	verify, anyHost            bool
	truststore, truststoreType string
	keystore, keystoreType     string
	newest, enabled            string
}

func (s *Settings) identification() value {
	var word string
	words := choice(&word, "https", "none")
	return value{words.accepts, func(v string) error {
		if v == "" && s.dialect == Java {
			v = "none"
		}
		err := words.set(v)
		s.tls.anyHost = word == "none"
		return err
	}}
}

func (s *Settings) settleTLS() error {
	if !strings.HasSuffix(s.protocol, "ssl") {
		s.warnIfOff("ssl.", "TLS")
		return nil
	}
	if err := s.settleStores(); err != nil {
		return err
	}
	t := &s.tls
	roots, err := t.roots.pool()
	if err != nil {
		return s.blame(err.Error(), "ssl.ca.location", "ssl.ca.pem", "ssl.truststore.location", "ssl.truststore.certificates")
	}
	config := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, InsecureSkipVerify: !t.verify || t.anyHost}
	if t.verify && t.anyHost {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, roots) }
	}
	if !t.verify {
		s.warn(s.entry("enable.ssl.certificate.verification"), "is false, so anyone on the network can pose as a broker")
	}
	s.Cluster.TLS = config
	return errors.Join(s.settleVersions(config), s.settleCertificate(config))
}

// settleStores maps Java's PEM stores onto librdkafka's keys.
func (s *Settings) settleStores() error {
	t := &s.tls
	switch {
	case t.truststore != "" && !strings.EqualFold(t.truststoreType, "PEM"):
		return s.blame("needs ssl.truststore.type=PEM. "+toPEM, "ssl.truststore.location")
	case t.keystore != "" && !strings.EqualFold(t.keystoreType, "PEM"):
		return s.blame("needs ssl.keystore.type=PEM. "+toPEM, "ssl.keystore.location")
	case t.truststore != "" && t.roots.path != "":
		return s.blame("cannot be combined with ssl.ca.location: keep one", "ssl.truststore.location")
	case t.keystore != "" && (t.chain != source{} || t.key != source{}):
		return s.blame("cannot be combined with another certificate or key: keep one", "ssl.keystore.location")
	}
	if t.truststore != "" {
		t.roots.path = t.truststore
	}
	if t.keystore != "" {
		t.chain.path, t.key.path = t.keystore, t.keystore
	}
	return nil
}

func (s *Settings) settleVersions(config *tls.Config) error {
	enabled := list(s.tls.enabled)
	if len(enabled) > 0 && !slices.Contains(enabled, "TLSv1.2") {
		config.MinVersion = tls.VersionTLS13
	}
	if len(enabled) > 0 && !slices.Contains(enabled, "TLSv1.3") || s.tls.newest == "TLSv1.2" {
		if config.MaxVersion = tls.VersionTLS12; config.MinVersion > config.MaxVersion {
			return s.blame("leaves neither TLSv1.2 nor TLSv1.3 to use", "ssl.enabled.protocols")
		}
	}
	return nil
}

func (s *Settings) settleCertificate(config *tls.Config) error {
	t := &s.tls
	chainKeys := []string{"ssl.certificate.location", "ssl.certificate.pem", "ssl.keystore.certificate.chain", "ssl.keystore.location"}
	keyKeys := []string{"ssl.key.location", "ssl.key.pem", "ssl.keystore.key", "ssl.keystore.location"}
	switch none := (source{}); {
	case t.chain == none && t.key == none:
		return nil
	case t.key == none:
		return s.blame("needs its private key, in ssl.key.location or ssl.key.pem", chainKeys...)
	case t.chain == none:
		return s.blame("needs its certificate, in ssl.certificate.location or ssl.certificate.pem", keyKeys...)
	}
	chain, err := t.chain.read()
	if err != nil {
		return s.blame(err.Error(), chainKeys...)
	}
	key, err := t.key.privateKey(t.password)
	if err != nil {
		return s.blame(err.Error(), keyKeys...)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return s.blame(err.Error(), chainKeys...)
	}
	config.Certificates = []tls.Certificate{pair}
	return nil
}

// verifyChain is the usual verification without the host name.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
