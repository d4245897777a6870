package kafka

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/bubble"
)

// These clients have no bootstrap.servers, so they use no network, and can run on a fake clock in which
// a goroutine that outlives Close fails the test. internal/e2e/compat has what needs a broker.

func offline(keys ConfigMap) *ConfigMap {
	keys["go.logs.channel.enable"] = true
	return &keys
}

func newProducer(t *testing.T, keys ConfigMap) *Producer {
	p, err := NewProducer(offline(keys))
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

func message(value string) *Message {
	return &Message{TopicPartition: TopicPartition{Topic: new("t"), Partition: PartitionAny}, Value: []byte(value)}
}

func codeIn(t *testing.T, err error) ErrorCode {
	require.IsType(t, Error{}, err)
	return err.(Error).Code() //nolint:errorlint // programs rely on this
}

func TestMessagesTimeOutInOrderWhileNoBrokerIsKnown(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p, reports := newProducer(t, ConfigMap{"message.timeout.ms": 9000, "queue.buffering.max.messages": 3}), make(chan Event)
		began := time.Now()
		for i := range 3 {
			require.NoError(t, p.Produce(message(fmt.Sprint(i)), reports))
		}
		assert.Equal(t, ErrQueueFull, codeIn(t, p.Produce(message("x"), reports)))
		for i := range 3 {
			report := (<-reports).(*Message)
			assert.Equal(t, fmt.Sprint(i), string(report.Value))
			assert.Equal(t, NewError(ErrMsgTimedOut, "", false), report.TopicPartition.Error)
		}
		assert.Equal(t, 9*time.Second, time.Since(began))
		synctest.Wait()
		assert.Zero(t, p.unreportedBytes.Load(), "every exit gives its room back")
	})
}

func TestG1_CloseAccountsForEveryMessage(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p, closed := newProducer(t, ConfigMap{}), make(chan Event)
		close(closed)
		for _, to := range []chan Event{nil, closed, make(chan Event), make(chan Event)} {
			require.NoError(t, p.Produce(message("v"), to))
		}
		p.ProduceChannel() <- message("v")
		began := time.Now()
		p.Close()
		assert.Less(t, time.Since(began), closeTimeout, "no broker is up, so there is nothing to wait for")
		var reported []ErrorCode
		for e := range p.Events() {
			if m, isReport := e.(*Message); isReport {
				reported = append(reported, codeIn(t, m.TopicPartition.Error))
			}
		}
		assert.Equal(t, []ErrorCode{ErrDestroy, ErrDestroy}, reported)
		var log string
		for line := range p.Logs() {
			log += line.Message
		}
		assert.Contains(t, log, `closed with messages undelivered; call Flush first messages="5"`)
	})
}

func TestG3_EveryAcceptedMessageIsReportedThoughCloseRacesWithProduce(t *testing.T) {
	p := newProducer(t, ConfigMap{"queue.buffering.max.messages": 0})
	var producers sync.WaitGroup
	accepted := make([]int, 4)
	for i := range accepted {
		producers.Go(func() {
			for accepted[i] < 5000 && p.Produce(message("v"), nil) == nil {
				accepted[i]++
			}
		})
	}
	require.Eventually(t, func() bool { return p.Len() > 100 }, time.Minute, time.Millisecond)
	p.Close()
	producers.Wait()
	reports := 0
	for e := range p.Events() {
		if _, isReport := e.(*Message); isReport {
			reports++
		}
	}
	assert.Equal(t, accepted[0]+accepted[1]+accepted[2]+accepted[3], reports)
}

func TestInitTransactionsCanBeRepeatedAfterItsDeadline(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := newProducer(t, ConfigMap{"transactional.id": "a"})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, ctx := range []context.Context{ctx, nil} {
			var e Error
			require.ErrorAs(t, p.InitTransactions(ctx), &e)
			assert.True(t, e.IsRetriable() && e.IsTimeout() && !e.IsFatal(), e)
			assert.ErrorContains(t, e, "bootstrap.servers is not set")
		}
	})
}

func TestG1_CloseEndsAReadThatHasNoTimeout(t *testing.T) {
	for _, channel := range []bool{false, true} {
		bubble.Test(t, func(t *testing.T) {
			c, err := NewConsumer(offline(ConfigMap{"group.id": "g", "go.events.channel.enable": channel}))
			require.NoError(t, err)
			require.NoError(t, c.Subscribe("t", nil))
			codes := make(chan ErrorCode, 10)
			go func() {
				defer close(codes)
				for channel {
					e, open := <-c.Events()
					if !open {
						return
					}
					codes <- e.(Error).Code()
				}
				for !c.isClosing() {
					_, err := c.ReadMessage(-1)
					codes <- err.(Error).Code() //nolint:errorlint // programs rely on this
				}
			}()
			assert.Equal(t, ErrTransport, <-codes)
			assert.Equal(t, ErrAllBrokersDown, <-codes)
			time.Sleep(time.Minute)
			require.NoError(t, c.Close())
			for code := range codes {
				assert.NotEqual(t, ErrAllBrokersDown, code, "one outage is announced once")
			}
		})
	}
}

func TestDerivedAdminClientEndsWithItsParent(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := newProducer(t, ConfigMap{})
		a, err := NewAdminClientFromProducer(p)
		require.NoError(t, err)
		_, err = a.DeleteTopics(t.Context(), []string{"t"}, SetAdminRequestTimeout(time.Second))
		assert.Equal(t, ErrTimedOut, codeIn(t, err))
		p.Close()
		synctest.Wait()
		assert.True(t, a.IsClosed())
	})
}

func TestMessagesShareNothingThatAProgramCanChange(t *testing.T) {
	var a arena
	first, second := a.parcel("t"), a.parcel("t")
	first.Value, second.Value = a.clone([]byte("ab")), a.clone([]byte("cd"))
	first.Headers, second.Headers = cloneHeaders(&a, []Header{{Key: "a"}}), cloneHeaders(&a, []Header{{Key: "b"}})
	*first.TopicPartition.Topic, first.Value, first.Headers = "other", append(first.Value, 'X'), append(first.Headers, Header{Key: "X"})
	assert.Equal(t, Message{TopicPartition: TopicPartition{Topic: new("t")}, Value: []byte("cd"), Headers: []Header{{Key: "b"}}}, second.Message)
}

func TestLoadConfigMap(t *testing.T) {
	path := filepath.Join(t.TempDir(), "client.properties")
	require.NoError(t, os.WriteFile(path, []byte("acks=1\r\ngo.delivery.reports=FALSE\r\ngo.events.channel.size=5\r\nschema.registry.url=x"), 0o600))
	m, err := LoadConfigMap(path)
	require.NoError(t, err)
	assert.Equal(t, &ConfigMap{"acks": "1", "go.delivery.reports": false, "go.events.channel.size": 5}, m)

	require.NoError(t, os.WriteFile(path, []byte("\nack=1"), 0o600))
	_, err = LoadConfigMap(path)
	assert.ErrorContains(t, err, `client.properties:2: "ack": no such configuration key; did you mean acks?`)
}
