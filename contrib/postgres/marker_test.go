package postgres

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheMarkerDecidesOrTheRelayStops(t *testing.T) {
	for _, c := range []struct {
		marker             string
		pending, published bool
		doubt              string
	}{
		{marker: ""},
		{marker: "1 ours 7 27904705"},
		{marker: "1 ours 7 27904705", pending: true},
		{marker: "1 ours 8 27904705", pending: true, published: true},
		{marker: "", pending: true, doubt: "has lost the marker"},
		{marker: "1 ours 6 27904705", pending: true, doubt: "Kafka has lost"},
		{marker: "1 ours 8 27904705", doubt: "gone back in time"},
		{marker: "1 ours 9 27904705", pending: true, doubt: "gone back in time"},
		{marker: "1 ours 8 0", pending: true, doubt: "gone back in time"}, // other rows
		{marker: "1 theirs 7 27904705", doubt: "another outbox"},
		{marker: "2 ours 7 27904705", doubt: "another outbox"},
	} {
		l := &lease{outbox: "ours", published: 7}
		if c.pending {
			l.pending = []int64{41}
		}
		published, err := l.judge("markers", append([]byte(nil), c.marker...))
		assert.Equal(t, c.published, published, c)
		if c.doubt == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorIs(t, err, ErrInDoubt, c)
			assert.ErrorContains(t, err, c.doubt, c)
		}
	}
}
