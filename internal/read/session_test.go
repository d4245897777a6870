package read

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

func TestSessionNamesOnlyWhatChanged(t *testing.T) {
	s, id := newSession(), protocol.UUID{1}
	grant := &Grant{}
	tp := func(n int32) semel.TopicPartition { return semel.TopicPartition{Topic: "a", Partition: n} }
	set := func(n int32, servedAt uint64) { s.set(tp(n), entry{grant: grant, topicID: id, servedAt: servedAt}) }
	exchange := func(want string, resp protocol.FetchResponse) {
		t.Helper()
		var req protocol.FetchRequest
		s.fill(&req)
		var named, forgotten []int32
		for _, topic := range req.Topics {
			for _, p := range topic.Partitions {
				named = append(named, p.Partition)
			}
		}
		for _, topic := range req.ForgottenTopicsData {
			forgotten = topic.Partitions
		}
		require.Equal(t, want, fmt.Sprintf("%d/%d +%v -%v", req.SessionID, req.SessionEpoch, named, forgotten))
		require.Equal(t, resp.ErrorCode.Err(), s.answered(&resp))
	}
	set(0, 0)
	set(1, 0)
	set(2, 0)
	exchange("0/0 +[0 1 2] -[]", protocol.FetchResponse{}) // the broker has no room for a session
	set(0, 1)
	exchange("0/0 +[1 2 0] -[]", protocol.FetchResponse{SessionID: 9})
	set(1, 2)
	s.remove(tp(2))
	exchange("9/1 +[1] -[2]", protocol.FetchResponse{SessionID: 9})
	s.remove(tp(1))
	set(1, 2)
	exchange("9/2 +[1] -[]", protocol.FetchResponse{ErrorCode: protocol.ErrFetchSessionIDNotFound})
	exchange("0/0 +[0 1] -[]", protocol.FetchResponse{SessionID: 4})
	grant = &Grant{}
	s.remove(tp(1))
	set(1, 2)
	exchange("4/0 +[0 1] -[]", protocol.FetchResponse{SessionID: 4})
	id = protocol.UUID{} // a session cannot mix names and IDs
	set(2, 0)
	exchange("4/0 +[2 0 1] -[]", protocol.FetchResponse{SessionID: 5})
	require.True(t, s.byName)
}
