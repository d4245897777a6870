package examples

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/e2e/kafka"
)

// Every running total is checked, not just the last: state restored wrongly after a kill would show in the next.
func TestRunningTotalsSurviveKills(t *testing.T) {
	c := withTopics(t, "payments-eur", "account-totals")
	sums, want := map[string]int{}, map[string][]string{}
	killRepeatedly(t, c, build(t, "totals"), "accounts", "payments-eur", func(first, count int) {
		var records []*kgo.Record
		for n := first; n < first+count; n++ {
			account := fmt.Sprint("account-", n%20)
			sums[account] += n
			want[account] = append(want[account], fmt.Sprint(sums[account]))
			records = append(records, &kgo.Record{
				Topic: "payments-eur", Partition: int32(n % 4), Key: []byte(account), Value: fmt.Appendf(nil, `{"cents":%d}`, n),
			})
		}
		c.Write(t, records...)
	})

	got := map[string][]string{}
	for _, r := range c.Read(t, "account-totals", kafka.Committed) {
		got[string(r.Key)] = append(got[string(r.Key)], string(r.Value))
	}
	assert.Equal(t, want, got)
}
