package producing

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/semel/semel/internal/e2e/kafka"
)

// onForgetfulKafka runs test on a broker that expires idle producers and transactional IDs within a second.
func onForgetfulKafka(t *testing.T, test func(*world)) {
	test(realWorld(t, kafka.Shared(t, kafka.Config{Properties: map[string]string{
		"producer.id.expiration.ms": "500", "producer.id.expiration.check.interval.ms": "100",
		"transactional.id.expiration.ms": "1000", "transaction.remove.expired.transaction.cleanup.interval.ms": "100",
	}}), 1))
}

func (w *world) awaitProducersForgotten() {
	kafka.Await(w.T, "the leader to forget its producers", func(ctx context.Context) error {
		described, err := w.real.Admin().DescribeProducers(ctx, kadm.TopicsSet{w.out: {0: {}}})
		if err == nil && len(described.SortedProducers()) > 0 {
			err = errors.New("it remembers one")
		}
		return err
	})
}
