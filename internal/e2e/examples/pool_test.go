package examples

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

// The service is killed under concurrent requests. Every transfer that it confirmed must be in the ledger
// once, and any other must be there whole or not at all. Each has its own amount to be known by.
func TestTransfersAreWholeDespiteAKill(t *testing.T) {
	c, pool, addr := withTopics(t, "ledger"), build(t, "pool"), kafka.FreeAddr(t)
	var (
		lastAmount, confirmations atomic.Int64
		confirmed                 sync.Map
	)
	transfer := func() bool {
		cents := strconv.FormatInt(lastAmount.Add(1), 10)
		reply, err := http.PostForm("http://"+addr+"/transfers", url.Values{"from": {"a" + cents}, "to": {"b" + cents}, "cents": {cents}})
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		if assert.Equal(t, http.StatusCreated, reply.StatusCode) {
			confirmed.Store(cents, true)
		}
		return true
	}
	serve := func() *kafka.Process {
		service := pool.start(t, c, "-listen", addr)
		kafka.Await(t, "the service", func(context.Context) error {
			require.True(t, service.Running(), service.Stderr())
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			return conn.Close()
		})
		return service
	}

	service := serve()
	var clients sync.WaitGroup
	for range 16 {
		clients.Go(func() {
			for transfer() {
				if confirmations.Add(1) == 200 {
					service.Kill()
				}
			}
		})
	}
	clients.Wait()
	require.GreaterOrEqual(t, confirmations.Load(), int64(200), service.Stderr())
	service = serve()
	require.True(t, transfer())
	require.NoError(t, service.Stop(t))

	entries := map[string]int{}
	for _, value := range kafka.Values(c.Read(t, "ledger", kafka.Committed)) {
		entries[value]++
	}
	for amount := range lastAmount.Load() {
		cents := strconv.FormatInt(amount+1, 10)
		assert.Equal(t, entries[cents], entries["-"+cents], "half of transfer %s", cents)
		assert.LessOrEqual(t, entries[cents], 1)
		if _, ok := confirmed.Load(cents); ok {
			assert.Equal(t, 1, entries[cents], "confirmed transfer %s", cents)
		}
	}
}
