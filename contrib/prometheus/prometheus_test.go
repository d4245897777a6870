package prometheus

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

type fixed[S any] struct{ stats S }

func (f *fixed[S]) Stats() S { return f.stats }

// scrape registers a Processor before it has any partitions, beside other clients.
func scrape(t *testing.T) string {
	var processor fixed[txn.ProcessorStats]
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(Processor("fx", &processor), Producer("a\"\nb", &fixed[producer.Stats]{}),
		Consumer("reader", &fixed[consumer.Stats]{}), Transactions("pool", &fixed[txn.Stats]{}))
	processor.stats = txn.ProcessorStats{
		Processed: 1, Rejected: 2, Restoring: 3,
		Transactions: txn.Stats{
			Commits: 4, Aborts: map[txn.Cause]int64{txn.CauseTimeout: 5}, Duration: 6 * time.Second, Open: 7 * time.Second,
			Producer: producer.Stats{Records: 8, Bytes: 9, Batches: 10, Failed: 11, Retries: 12, BufferedBytes: 13},
		},
		Consumer: consumer.Stats{
			Records: 14, FetchedBytes: 15, Commits: 16, Rebalances: 17, Losses: 18, BufferedBytes: 19,
			Partitions: []consumer.PartitionStats{
				{TopicPartition: semel.TopicPartition{Topic: "in"}, Lag: 20, LastStable: 21, Unstable: 22},
				{TopicPartition: semel.TopicPartition{Topic: "in", Partition: 1}, Lag: -1, LastStable: -1, Unstable: -1, Paused: true},
			},
		},
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	var text strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		require.NoError(t, err)
	}
	return text.String()
}

func TestEveryStatisticHasItsMetric(t *testing.T) {
	var got []string
	for line := range strings.Lines(scrape(t)) {
		if strings.Contains(line, `client="fx"`) {
			got = append(got, strings.NewReplacer("semel_", "", `{client="fx"}`, "", `client="fx",`, "", `,client="fx"`, "", `"`, "", "\n", "").Replace(line))
		}
	}
	assert.ElementsMatch(t, []string{
		"processor_processed_records_total 1", "processor_rejected_records_total 2", "processor_restoring_partitions 3",
		"transaction_commits_total 4", "transaction_aborts_total{cause=timeout} 5", "transaction_seconds_total 6", "transaction_open_seconds 7",
		"transaction_aborts_total{cause=requested} 0", "transaction_aborts_total{cause=rebalance} 0", "transaction_aborts_total{cause=fenced} 0",
		"transaction_aborts_total{cause=error} 0", "transaction_aborts_total{cause=unknown} 0",
		"producer_records_total 8", "producer_bytes_total 9", "producer_batches_total 10", "producer_failed_records_total 11",
		"producer_retries_total 12", "producer_buffered_bytes 13",
		"consumer_records_total 14", "consumer_fetched_bytes_total 15", "consumer_commits_total 16", "consumer_rebalances_total 17",
		"consumer_losses_total 18", "consumer_buffered_bytes 19",
		"consumer_lag{partition=0,topic=in} 20", "consumer_last_stable_offset{partition=0,topic=in} 21",
		"consumer_unstable_offsets{partition=0,topic=in} 22", "consumer_paused{partition=0,topic=in} 0", "consumer_paused{partition=1,topic=in} 1",
	}, got)
}

func TestPromtoolAcceptsTheMetricsAndTheAlerts(t *testing.T) {
	for _, args := range []string{"check metrics", "check rules alerts.yml", "test rules alerts_test.yml"} {
		cmd := exec.Command("promtool", strings.Fields(args)...)
		cmd.Stdin = strings.NewReader(scrape(t))
		out, err := cmd.CombinedOutput()
		assert.NoError(t, err, "promtool (from Debian's prometheus) %s: %s", args, out)
	}
}

func TestAlertsUseOnlyMetricsThatExist(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	require.NoError(t, err)
	names, metrics := regexp.MustCompile(`semel_\w+`).FindAllString(string(rules), -1), scrape(t)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, metrics, "\n"+name+"{")
	}
}
