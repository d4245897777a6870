package cluster

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/semel/semel/protocol"
)

// conn is one connection that has been through its handshakes. It has at most one
// writer and one reader at a time.
type conn struct {
	client   *Client
	node     *node
	raw      net.Conn // below TLS, whose Close may block
	stream   net.Conn
	versions map[protocol.APIKey]versionRange

	out      protocol.Writer
	sent     int32 // the last correlation ID
	in       *bufio.Reader
	sizeBuf  [4]byte
	reauthAt time.Time // zero: the session does not expire

	idleSince  time.Time
	mutedUntil time.Time // the broker throttles by not reading
}

type versionRange struct{ min, max int16 }

func (cn *conn) close() {
	_ = cn.raw.Close()
	cn.client.mu.Lock()
	delete(cn.client.conns, cn)
	cn.client.mu.Unlock()
}

// version picks the newest version of key that both sides speak and opts allow.
func (cn *conn) version(key protocol.APIKey, opts Options) (int16, error) {
	lowest, highest := key.Versions()
	lowest = max(lowest, opts.MinVersion)
	if opts.MaxVersion > 0 {
		highest = min(highest, opts.MaxVersion)
	}
	theirs, ok := cn.versions[key]
	if !ok || theirs.max < lowest || theirs.min > highest {
		return 0, notSent{fmt.Errorf("%v does not speak %v version %d to %d: %w",
			cn.node, key, lowest, highest, protocol.ErrUnsupportedVersion)}
	}
	return min(highest, theirs.max), nil
}

func (cn *conn) write(req protocol.Request, version int16) (correlationID int32, err error) {
	cn.sent++
	frame := cn.out.Frame(req, version, cn.sent, cn.client.Config.ClientID)
	if err := cn.out.Err(); err != nil {
		return 0, notSent{fmt.Errorf("encoding %v: %w", req.Key(), err)}
	}
	if len(frame) == 1 {
		_, err = cn.stream.Write(frame[0])
	} else {
		err = writeVectored(cn.stream, frame)
	}
	if err != nil {
		return 0, cn.broken(req.Key(), err)
	}
	return cn.sent, nil
}

// writeVectored stands apart so that only its frames escape to the heap.
func writeVectored(w io.Writer, frame net.Buffers) error {
	_, err := frame.WriteTo(w)
	return err
}

// read decodes the next reply into resp, which may point into the buffer from alloc.
func (cn *conn) read(key protocol.APIKey, version int16, correlationID int32, resp protocol.Response, alloc func(int) []byte) error {
	if _, err := io.ReadFull(cn.in, cn.sizeBuf[:]); err != nil {
		return cn.broken(key, err)
	}
	size, err := cn.frameSize(key)
	if err != nil {
		return err
	}
	var frame []byte
	if alloc != nil {
		frame = alloc(size)[:size]
	} else {
		frame = make([]byte, size)
	}
	if _, err := io.ReadFull(cn.in, frame); err != nil {
		return cn.broken(key, err)
	}
	if got := int32(binary.BigEndian.Uint32(frame)); got != correlationID {
		return cn.broken(key, fmt.Errorf("the reply is to request %d, not %d", got, correlationID))
	}
	body, err := protocol.ResponseBody(frame, key, version)
	if err == nil {
		err = resp.Decode(body, version)
	}
	if err != nil {
		return cn.broken(key, fmt.Errorf("malformed reply: %w", err))
	}
	return nil
}

// maxHandshakeBytes bounds the first reply, which may come from anything that listens.
const maxHandshakeBytes = 1 << 20

func (cn *conn) frameSize(key protocol.APIKey) (int, error) {
	size := int64(int32(binary.BigEndian.Uint32(cn.sizeBuf[:])))
	limit := cn.client.Config.MaxResponseBytes
	first := cn.versions == nil
	switch {
	case first && cn.sizeBuf[0] == 0x15 && cn.sizeBuf[1] == 3: // a TLS alert
		return 0, fmt.Errorf("%v expects TLS: set Cluster.TLS, or use its plaintext port", cn.node)
	case first && (size < 4 || size > maxHandshakeBytes):
		return 0, fmt.Errorf("%v is not a Kafka broker (it answered %q): check Cluster.Brokers", cn.node, cn.sizeBuf[:])
	case size < 4:
		return 0, cn.broken(key, fmt.Errorf("malformed reply: its size is %d", size))
	case size > int64(limit):
		return 0, fmt.Errorf("%v: the %v reply has %d bytes, above Cluster.MaxResponseBytes (%d)", cn.node, key, size, limit)
	}
	return int(size), nil
}

// errHungUp stands in for io.EOF, which callers use to mean the end of their input.
var errHungUp = errors.New("the broker closed the connection")

func (cn *conn) broken(key protocol.APIKey, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errHungUp
	}
	err = fmt.Errorf("%v to %v: %w", key, cn.node, err)
	if cn.versions == nil && RefusedByTLS(err) { // a later alert is about this connection alone
		return Permanent(fmt.Errorf("%w; check the client certificate in Cluster.TLS", err))
	}
	return Transient(err)
}

// exchange sends one request and reads its reply. The caller bounds it with guard.
func (cn *conn) exchange(req protocol.Request, version int16, resp protocol.Response, alloc func(int) []byte) error {
	id, err := cn.write(req, version)
	if err != nil {
		return err
	}
	return cn.read(req.Key(), version, id, resp, alloc)
}

// guard runs work so that its I/O fails after timeout or when ctx ends. If it reports
// that the connection is unusable, the connection has been closed.
func (cn *conn) guard(ctx context.Context, timeout time.Duration, work func() error) (usable bool, err error) {
	_ = cn.raw.SetDeadline(time.Now().Add(timeout)) // a dead socket fails the work itself
	stop := context.AfterFunc(ctx, cn.close)
	err = work()
	if !stop() || err != nil {
		cn.close()
		return false, err
	}
	return true, nil
}
