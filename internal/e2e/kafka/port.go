package kafka

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"

	"github.com/stretchr/testify/require"
)

// FreeAddr returns a loopback address on which nothing listens, and keeps it for t until t ends.
func FreeAddr(t T) string {
	t.Helper()
	addr, hold, err := reserveAddr()
	require.NoError(t, err)
	t.Cleanup(func() { _ = hold.Close() })
	return addr
}

// reserveAddr picks a TCP port that stays free while its broker starts or is down. It lies below the
// range that the kernel hands out, and the UDP port of the same number is held as a lock against
// other test processes.
func reserveAddr() (addr string, hold io.Closer, err error) {
	const first, count = 20000, 12000
	for range 1000 {
		addr = fmt.Sprintf("127.0.0.1:%d", first+rand.N(count))
		if hold, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", addr); err == nil {
			return addr, hold, probe.Close()
		}
		err = errors.Join(err, hold.Close())
	}
	return "", nil, fmt.Errorf("no free loopback port: %w", err)
}
