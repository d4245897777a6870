package examples

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/e2e/kafka"
)

func TestEachPaymentIsConvertedOrDeadLettered(t *testing.T) {
	c, producer := withTopics(t, "payments", "payments-eur", "payments-dlq"), build(t, "producer")
	var poison []string
	killRepeatedly(t, c, build(t, "deadletters"), "fx-tolerant", "payments", func(first, count int) {
		for partition, value := range []string{fmt.Sprint("garbage ", first), fmt.Sprintf(`{"id":%d,"currency":"XXX"}`, first)} {
			poison = append(poison, value)
			c.Write(t, &kgo.Record{Topic: "payments", Partition: int32(partition), Value: []byte(value)})
		}
		producer.run(t, c, "-first", strconv.Itoa(first), "-count", strconv.Itoa(count))
	})

	sound := slices.DeleteFunc(c.Read(t, "payments", kafka.Committed), func(r *kgo.Record) bool { return r.Key == nil })
	assert.Equal(t, inEuros(t, sound), payments(t, c.Read(t, "payments-eur", kafka.Committed)))
	assert.ElementsMatch(t, poison, kafka.Values(c.Read(t, "payments-dlq", kafka.Committed)))
}
