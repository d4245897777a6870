package cluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// TLS 1.3 refuses a certificate in place of the first reply. A later alert, as for a damaged record, says nothing of it.
func TestOnlyAnAlertBeforeTheFirstReplyIsARefusal(t *testing.T) {
	cn, alert := &conn{node: &node{}}, &net.OpError{Op: "remote error", Err: tls.AlertError(20)}
	assert.False(t, semel.Retriable(cn.broken(protocol.APIVersions, alert)))
	cn.versions = map[protocol.APIKey]versionRange{}
	assert.True(t, semel.Retriable(cn.broken(protocol.EndTxn, alert)))
}

// The race detector is the judge: Abandon comes from another goroutine, with nothing to order it after the renewal.
func TestAPipelineMayBeAbandonedAroundARenewal(t *testing.T) {
	down := errors.New("no token")
	c := &Client{Config: semel.Cluster{
		DialTimeout: time.Minute, IdleTimeout: time.Hour,
		SASL: semel.OAuthBearer(func(context.Context) (string, error) { return "", down }),
	}}
	near, far := net.Pipe()
	defer far.Close()
	p := &Pipeline{lastUsed: time.Now(), cn: &conn{
		client: c, node: &node{}, raw: near, stream: near, in: bufio.NewReader(near), reauthAt: time.Unix(1, 0),
	}}
	p.startReader()
	var other sync.WaitGroup
	defer other.Wait()
	other.Go(func() {
		time.Sleep(20 * time.Millisecond)
		p.Abandon()
	})
	assert.True(t, semel.Retriable(p.Ready(t.Context())))
}
