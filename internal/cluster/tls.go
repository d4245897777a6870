package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/semel/semel/protocol"
)

var errTLSHungUp = errors.New("the TLS handshake was cut off")

// startTLS sets shown if the broker asks for a client certificate. Its alerts do not say
// what is wrong with one.
func (cn *conn) startTLS(ctx context.Context, shown *string) error {
	given := cn.client.Config.TLS
	if given == nil {
		return nil
	}
	config := given.Clone()
	config.ServerName = cmp.Or(config.ServerName, cn.node.host())
	var unavailable error
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (c *tls.Certificate, _ error) {
		c, unavailable = chooseCertificate(given, request)
		*shown = describeCertificate(c, request)
		return c, unavailable
	}
	stream := tls.Client(cn.raw, config)
	if err := stream.HandshakeContext(ctx); err != nil {
		if unavailable != nil {
			return Transient(fmt.Errorf("getting the client certificate for %v: %w", cn.node, unavailable))
		}
		_, notTLS := errors.AsType[tls.RecordHeaderError](err)
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if notTLS || untrusted || RefusedByTLS(err) {
			return Permanent(fmt.Errorf("TLS with %v: %w; check Cluster.TLS", cn.node, err))
		}
		return Transient(fmt.Errorf("%v: %w: %s", cn.node, errTLSHungUp, err.Error()))
	}
	cn.stream = stream
	cn.in.Reset(stream)
	return nil
}

// chooseCertificate chooses as crypto/tls does.
func chooseCertificate(config *tls.Config, request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if config.GetClientCertificate != nil {
		c, err := config.GetClientCertificate(request)
		return cmp.Or(c, new(tls.Certificate)), err // crypto/tls would panic on nil
	}
	for _, c := range config.Certificates {
		if request.SupportsCertificate(&c) == nil {
			return &c, nil
		}
	}
	return new(tls.Certificate), nil
}

func describeCertificate(c *tls.Certificate, request *tls.CertificateRequestInfo) string {
	if len(c.Certificate) == 0 {
		const most = 5
		var issuers []string
		for _, der := range request.AcceptableCAs[:min(most, len(request.AcceptableCAs))] {
			var name pkix.RDNSequence
			if _, err := asn1.Unmarshal(der, &name); err == nil {
				issuers = append(issuers, name.String())
			}
		}
		return fmt.Sprintf("the broker asks for a client certificate from an issuer such as %q, and Cluster.TLS has none", issuers)
	}
	leaf, err := x509.ParseCertificate(c.Certificate[0])
	switch {
	case err != nil:
		return fmt.Sprintf("the client certificate is malformed (%v)", err)
	case time.Now().After(leaf.NotAfter):
		return fmt.Sprintf("the client certificate %q expired at %s", leaf.Subject, leaf.NotAfter.Format(time.RFC3339))
	case time.Now().Before(leaf.NotBefore):
		return fmt.Sprintf("the client certificate %q is not valid until %s", leaf.Subject, leaf.NotBefore.Format(time.RFC3339))
	}
	return fmt.Sprintf("the broker refused the client certificate %q, issued by %q", leaf.Subject, leaf.Issuer)
}

// RefusedByTLS reports whether the peer sent an alert about the handshake. A broker that
// shuts down sends "user canceled", which is no refusal.
func RefusedByTLS(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && op.Err.Error() != tls.AlertError(90).Error()
}

// speaksPlaintext tells a plaintext port from a restart: both just hang up on a TLS hello.
// The request carries nothing secret.
func (c *Client) speaksPlaintext(ctx context.Context, n *node) bool {
	cn, err := c.open(ctx, n, func(_ context.Context, cn *conn) error {
		return cn.exchange(&protocol.APIVersionsRequest{}, 0, new(protocol.APIVersionsResponse), nil)
	})
	if err == nil {
		cn.close()
	}
	return err == nil
}
