package protocol

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var responses = map[APIKey]Response{
	Produce: new(ProduceResponse), Fetch: new(FetchResponse), ListOffsets: new(ListOffsetsResponse),
	Metadata: new(MetadataResponse), OffsetCommit: new(OffsetCommitResponse), OffsetFetch: new(OffsetFetchResponse),
	FindCoordinator: new(FindCoordinatorResponse), JoinGroup: new(JoinGroupResponse), Heartbeat: new(HeartbeatResponse),
	LeaveGroup: new(LeaveGroupResponse), SyncGroup: new(SyncGroupResponse), SASLHandshake: new(SASLHandshakeResponse),
	APIVersions: new(APIVersionsResponse), CreateTopics: new(CreateTopicsResponse), DeleteTopics: new(DeleteTopicsResponse),
	InitProducerID: new(InitProducerIDResponse), OffsetForLeaderEpoch: new(OffsetForLeaderEpochResponse),
	AddPartitionsToTxn: new(AddPartitionsToTxnResponse), AddOffsetsToTxn: new(AddOffsetsToTxnResponse),
	EndTxn: new(EndTxnResponse), WriteTxnMarkers: new(WriteTxnMarkersResponse), TxnOffsetCommit: new(TxnOffsetCommitResponse),
	DescribeConfigs: new(DescribeConfigsResponse), SASLAuthenticate: new(SASLAuthenticateResponse),
	DescribeProducers: new(DescribeProducersResponse), DescribeTransactions: new(DescribeTransactionsResponse),
	ListTransactions: new(ListTransactionsResponse), ConsumerGroupHeartbeat: new(ConsumerGroupHeartbeatResponse),
}

// allocated returns the bytes that f allocates.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func produceRequest(batches ...[]byte) *ProduceRequest {
	topic := ProduceRequestTopicProduceData{Name: "payments", TopicID: UUID{1}}
	for i, b := range batches {
		topic.PartitionData = append(topic.PartitionData, ProduceRequestPartitionProduceData{Index: int32(i), Records: b})
	}
	return &ProduceRequest{Acks: -1, TopicData: []ProduceRequestTopicProduceData{topic}}
}

func TestEveryAPIHasItsResponseUnderTest(t *testing.T) {
	for key, a := range apis {
		assert.Equal(t, a.name != "", responses[APIKey(key)] != nil, APIKey(key))
	}
}

func TestFrameRefersToLargeBatchesAndCopiesSmallOnes(t *testing.T) {
	small, large := payload(spliceSize-1), payload(spliceSize)
	var w Writer
	for _, version := range []int16{8, 13} {
		parts := w.Frame(produceRequest(large, small, large), version, 7, "app")
		require.NoError(t, w.Err())
		assert.Same(t, &large[0], &parts[1][0])
		assert.Contains(t, string(parts[2]), string(small))
		assert.Same(t, &large[0], &parts[3][0])
		frame := bytes.Join(parts, nil)
		assert.EqualValues(t, len(frame)-4, be.Uint32(frame))
	}
}

func TestFrameDoesNotAllocate(t *testing.T) {
	var w Writer
	req := produceRequest(payload(100), payload(1<<20))
	assert.Zero(t, testing.AllocsPerRun(10, func() { w.Frame(req, 13, 1, "app") }))
}

// A length that wrapped round would make the broker read the rest of the name as other fields.
func TestFrameRefusesWhatItCannotEncode(t *testing.T) {
	var w Writer
	assert.Nil(t, w.Frame(&EndTxnRequest{TransactionalID: strings.Repeat("x", 1<<16+1)}, 1, 1, ""))
	require.ErrorContains(t, w.Err(), "65537 bytes")
	assert.Nil(t, w.Frame(&EndTxnRequest{}, 6, 1, ""))
	require.ErrorContains(t, w.Err(), "version 6 of EndTxn")
	assert.NotNil(t, w.Frame(&EndTxnRequest{}, 5, 1, ""))
	assert.NoError(t, w.Err())
}

func TestARefusedAPIVersionsReplyIsInVersionZero(t *testing.T) {
	frame := []byte{0, 0, 0, 9, 0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 3}
	body, err := ResponseBody(frame, APIVersions, 4)
	require.NoError(t, err)
	var resp APIVersionsResponse
	require.NoError(t, resp.Decode(body, 4))
	assert.Equal(t, ErrUnsupportedVersion, resp.ErrorCode)
	assert.Equal(t, []APIVersionsResponseAPIVersion{{APIKey: 18, MaxVersion: 3}}, resp.APIKeys)
}

// A newer broker adds tagged fields anywhere, and may lengthen the ones that we know.
func TestF6_UnknownTagsAreSkipped(t *testing.T) {
	unknown := []byte{0x85, 0x01, 3, 0xff, 0xff, 0xff}
	frame := slices.Concat(
		[]byte{0, 0, 0, 9, 1}, unknown, // the header
		[]byte{2, 2, 't', 2}, make([]byte, 30), []byte{1, 0}, // one topic with one partition
		[]byte{2, 0, 10, 0, 0, 0, 5, 0, 0, 0, 6, 0, 0xee}, unknown, // its leader, with a byte to spare
		[]byte{1}, unknown, // the topic's tags
		[]byte{0, 0, 0, 250, 1}, unknown,
	)
	body, err := ResponseBody(frame, Produce, 12)
	require.NoError(t, err)
	var resp ProduceResponse
	require.NoError(t, resp.Decode(body, 12))
	assert.Equal(t, ProduceResponseLeaderIDAndEpoch{5, 6}, resp.Responses[0].PartitionResponses[0].CurrentLeader)
	assert.Equal(t, "250ms", resp.Throttle().String())
	for cut := range body {
		require.ErrorIs(t, resp.Decode(body[:cut], 12), ErrMalformed)
	}
}

// A count is only a claim. Even one that the bytes could hold must not multiply them a hundredfold in memory.
func TestD7_CountsAreCheckedBeforeAllocating(t *testing.T) {
	const size = 1 << 20
	for _, count := range []uint64{size, size + 2, 1 << 31, 1 << 40} {
		body := slices.Concat(make([]byte, 4), binary.AppendUvarint(nil, count), make([]byte, size))
		var err error
		used := allocated(func() { err = new(DescribeTransactionsResponse).Decode(body, 0) })
		require.ErrorIs(t, err, ErrMalformed)
		assert.Less(t, used, uint64(size))
	}
	assert.ErrorIs(t, new(ProduceResponse).Decode([]byte{0xff, 0xff, 0xff, 0xfe, 0, 0, 0, 0}, 8), ErrMalformed)
}

func TestDecodedBytesCannotGrowIntoTheirNeighbours(t *testing.T) {
	body := []byte{0, 0, 0, 0, 0, 0, 0, 0, 2, 'a', 0}
	var resp SyncGroupResponse
	require.NoError(t, resp.Decode(body, 5))
	assert.Same(t, &body[9], &resp.Assignment[0])
	assert.Equal(t, 1, cap(resp.Assignment))
}

func TestASubscriptionOfAnyVersionIsReadable(t *testing.T) {
	sent := ConsumerProtocolSubscription{Version: 9, Topics: []string{"payments"}, GenerationID: 4, RackID: "a"}
	var got ConsumerProtocolSubscription
	require.NoError(t, got.Decode(append(sent.Encode(), "a later field"...)))
	assert.Equal(t, "a", got.RackID)

	sent.Version = 0
	require.NoError(t, got.Decode(sent.Encode()))
	assert.Equal(t, ConsumerProtocolSubscription{Topics: sent.Topics, GenerationID: -1}, got)

	sent.Version = -1
	assert.ErrorIs(t, got.Decode(sent.Encode()), ErrMalformed)
}

func TestErrors(t *testing.T) {
	require.NoError(t, Error(0).Err())
	require.ErrorIs(t, fmt.Errorf("payments: %w", Error(10).Err()), ErrMessageTooLarge)
	assert.True(t, ErrNotLeaderOrFollower.Retriable())
	assert.False(t, ErrProducerFenced.Retriable())
	assert.False(t, Error(999).Retriable())
	assert.Equal(t, "ERROR_CODE_999", Error(999).Name())
}
