package main

import (
	"io"
	"net"
	"sync"
	"time"

	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/stretchr/testify/require"
)

// startProxy forwards from one address to another, and delays replies without limiting their rate.
// It runs outside the clients, so that its work is not counted as theirs.
func startProxy(t kafka.T, from, to string, delay time.Duration) {
	listener, err := net.Listen("tcp", from)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client, to, delay)
		}
	}()
}

type chunk struct {
	bytes [128 << 10]byte
	size  int
	due   time.Time
}

var chunks = sync.Pool{New: func() any { return new(chunk) }} //nolint:forbidigo // sync.Pool's signature

func forward(client net.Conn, to string, delay time.Duration) {
	defer client.Close()
	broker, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	go func() {
		defer broker.Close()
		_, _ = io.Copy(broker, client)
	}()
	replies := make(chan *chunk, 4096)
	go func() {
		defer close(replies)
		for err := error(nil); err == nil; {
			c := chunks.Get().(*chunk)
			c.size, err = broker.Read(c.bytes[:])
			c.due = time.Now().Add(delay)
			replies <- c
		}
	}()
	for c := range replies {
		time.Sleep(time.Until(c.due))
		_, _ = client.Write(c.bytes[:c.size]) // a client that has gone also ends the copy above
		chunks.Put(c)
	}
}
