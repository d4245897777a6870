package cluster

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// dial opens a connection and takes it through TLS, version negotiation and SASL.
func (c *Client) dial(ctx context.Context, n *node) (*conn, error) {
	var shown string // what the broker got for a client certificate, if it asked
	cn, err := c.open(ctx, n, func(ctx context.Context, cn *conn) error {
		if err := cn.startTLS(ctx, &shown); err != nil {
			return err
		}
		if err := cn.negotiate(); err != nil {
			return err
		}
		return cn.authenticate(ctx)
	})
	switch {
	case RefusedByTLS(err) && shown != "": // TLS 1.3 refuses only after its handshake
		err = fmt.Errorf("%s: %w", shown, err)
	case errors.Is(err, errTLSHungUp) && c.speaksPlaintext(ctx, n):
		err = fmt.Errorf("%v does not speak TLS: leave Cluster.TLS nil, or use its TLS port", n)
	}
	return cn, err
}

// open dials n and runs handshake, all within DialTimeout.
func (c *Client) open(ctx context.Context, n *node, handshake func(context.Context, *conn) error) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Config.DialTimeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	raw, err := c.Config.Dial(ctx, "tcp", n.addr)
	if err != nil {
		return nil, Transient(fmt.Errorf("dialing %v: %w", n, withoutContextError(err)))
	}
	cn := &conn{client: c, node: n, raw: raw, stream: raw, in: bufio.NewReader(raw)}
	c.mu.Lock()
	closed := c.conns == nil
	if !closed {
		c.conns[cn] = struct{}{}
	}
	c.mu.Unlock()
	if closed {
		cn.close()
		return nil, semel.ErrClosed
	}
	usable, err := cn.guard(ctx, c.Config.DialTimeout, func() error { return handshake(ctx, cn) })
	switch {
	case usable:
		return cn, nil
	case err == nil || ctx.Err() != nil && semel.Retriable(err):
		return nil, Transient(fmt.Errorf("%v accepted the connection but did not finish the handshake: %w", n, os.ErrDeadlineExceeded))
	}
	return nil, err
}

// withoutContextError keeps our own dial deadline from passing for the end of the caller's context.
func withoutContextError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return os.ErrDeadlineExceeded
	}
	return err
}

// demandsSASL tells a SASL port from a restart: both just hang up on the first real request.
func (c *Client) demandsSASL(ctx context.Context, n *node) error {
	cn, err := c.dial(ctx, n)
	if err != nil {
		return nil
	}
	defer cn.close()
	var resp protocol.SASLHandshakeResponse
	_, err = cn.guard(ctx, c.Config.DialTimeout, func() error { return cn.exchange(&protocol.SASLHandshakeRequest{}, 1, &resp, nil) })
	if err != nil || resp.ErrorCode != protocol.ErrUnsupportedSASLMechanism || len(resp.Mechanisms) == 0 {
		return nil
	}
	return fmt.Errorf("%v requires authentication: set Cluster.SASL to one of %q", n, resp.Mechanisms)
}

// negotiate learns which versions the broker speaks. Every supported broker knows
// ApiVersions 3, and later versions add nothing that is used here.
func (cn *conn) negotiate() error {
	var resp protocol.APIVersionsResponse
	if err := cn.exchange(cn.client.versionsRequest(), 3, &resp, nil); err != nil {
		return err
	}
	if resp.ErrorCode != 0 && resp.ErrorCode != protocol.ErrUnsupportedVersion {
		return fmt.Errorf("ApiVersions to %v: %w", cn.node, resp.ErrorCode)
	}
	cn.versions = make(map[protocol.APIKey]versionRange, len(resp.APIKeys))
	for _, k := range resp.APIKeys {
		cn.versions[protocol.APIKey(k.APIKey)] = versionRange{k.MinVersion, k.MaxVersion}
	}
	if _, ok := cn.versions[protocol.Produce]; !ok && resp.ErrorCode == 0 {
		return fmt.Errorf("%v takes no records, so it is probably a controller: put broker addresses in Cluster.Brokers", cn.node)
	}
	if cn.versions[protocol.TxnOffsetCommit].max < 3 { // KIP-447
		return fmt.Errorf("%v is older than Kafka 2.5, which semel needs: upgrade it, or correct Cluster.Brokers: %w",
			cn.node, protocol.ErrUnsupportedVersion)
	}
	cn.client.learnFeatures(&resp)
	return nil
}

// maxSASLSteps stops an exchange that neither side ends.
const maxSASLSteps = 16

// authenticate runs SASL, on a new connection or again on one with nothing in flight (KIP-368).
func (cn *conn) authenticate(ctx context.Context) error {
	sasl := cn.client.Config.SASL
	if sasl == nil {
		return nil
	}
	err := cn.converse(ctx, sasl)
	if err != nil {
		return fmt.Errorf("SASL %s with %v: %w", sasl.Mechanism(), cn.node, err)
	}
	return nil
}

func (cn *conn) converse(ctx context.Context, sasl semel.SASL) error {
	step, err := sasl.Start(ctx, cn.node.host())
	if err != nil {
		return Transient(err)
	}
	began := time.Now()
	var hello protocol.SASLHandshakeResponse
	if err := cn.exchange(&protocol.SASLHandshakeRequest{Mechanism: sasl.Mechanism()}, 1, &hello, nil); err != nil {
		return err
	}
	if hello.ErrorCode == protocol.ErrIllegalSASLState {
		return Permanent(fmt.Errorf("this port does not use SASL; leave Cluster.SASL nil, or use the SASL port: %w", hello.ErrorCode))
	}
	if hello.ErrorCode != 0 {
		return Permanent(fmt.Errorf("this port offers the mechanisms %q; correct Cluster.SASL: %w", hello.Mechanisms, hello.ErrorCode))
	}
	version, err := cn.version(protocol.SASLAuthenticate, Options{})
	if err != nil {
		return err
	}
	var resp protocol.SASLAuthenticateResponse
	for range maxSASLSteps {
		answer, done, err := step(resp.AuthBytes)
		if err != nil {
			return Permanent(fmt.Errorf("%w; check Cluster.SASL: %w", err, protocol.ErrSASLAuthenticationFailed))
		}
		if answer != nil {
			resp = protocol.SASLAuthenticateResponse{}
			if err := cn.exchange(&protocol.SASLAuthenticateRequest{AuthBytes: answer}, version, &resp, nil); err != nil {
				return err
			}
			if resp.ErrorCode != 0 {
				return Permanent(fmt.Errorf("the broker says %q; check the credentials in Cluster.SASL: %w", resp.ErrorMessage, resp.ErrorCode))
			}
		}
		if done {
			cn.reauthAt = renewalTime(began, resp.SessionLifetimeMs)
			return nil
		}
	}
	return fmt.Errorf("no result after %d steps", maxSASLSteps)
}

// renewalTime leaves a third of the session for requests in flight to finish.
func renewalTime(began time.Time, lifetimeMs int64) time.Time {
	const year = 365 * 24 * time.Hour
	if lifetimeMs <= 0 {
		return time.Time{}
	}
	return began.Add(time.Duration(min(lifetimeMs, year.Milliseconds())) * time.Millisecond * 2 / 3)
}

func (cn *conn) sessionEnding() bool { return !cn.reauthAt.IsZero() && time.Now().After(cn.reauthAt) }

// reauthenticate renews the session, and closes the connection if it cannot. Only a new
// connection can show that the credentials are wrong: a broker also refuses a second renewal
// within a second, and a token for another principal.
func (cn *conn) reauthenticate(ctx context.Context) error {
	timeout := cn.client.Config.DialTimeout
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	usable, err := cn.guard(ctx, timeout, func() error { return cn.authenticate(ctx) })
	if usable {
		return nil
	}
	return Transient(fmt.Errorf("re-authenticating with %v: %w", cn.node, cmp.Or(err, os.ErrDeadlineExceeded)))
}
