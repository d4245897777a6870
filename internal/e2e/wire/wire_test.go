// Package wire checks semel's messages against Kafka's own classes, and against franz-go's kmsg.
package wire

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/protocol"
)

var requests = []protocol.Request{
	new(protocol.ProduceRequest), new(protocol.FetchRequest), new(protocol.ListOffsetsRequest), new(protocol.MetadataRequest),
	new(protocol.OffsetCommitRequest), new(protocol.OffsetFetchRequest), new(protocol.FindCoordinatorRequest),
	new(protocol.JoinGroupRequest), new(protocol.HeartbeatRequest), new(protocol.LeaveGroupRequest), new(protocol.SyncGroupRequest),
	new(protocol.SASLHandshakeRequest), new(protocol.APIVersionsRequest), new(protocol.CreateTopicsRequest),
	new(protocol.DeleteTopicsRequest), new(protocol.InitProducerIDRequest), new(protocol.OffsetForLeaderEpochRequest),
	new(protocol.AddPartitionsToTxnRequest), new(protocol.AddOffsetsToTxnRequest), new(protocol.EndTxnRequest),
	new(protocol.WriteTxnMarkersRequest), new(protocol.TxnOffsetCommitRequest), new(protocol.DescribeConfigsRequest),
	new(protocol.SASLAuthenticateRequest), new(protocol.DescribeProducersRequest), new(protocol.DescribeTransactionsRequest),
	new(protocol.ListTransactionsRequest), new(protocol.ConsumerGroupHeartbeatRequest),
}

// skipped are kmsg's fields that are not part of a message, or that semel has no use for.
var skipped = []string{"Version", "UnknownTags", "MaxNumOffsets", "DivergingEpoch", "SnapshotID", "ZkMigrationReady"}

// walk visits the scalars, byte strings and UUIDs of a message in order. With grow, it first gives each array two elements.
func walk(v reflect.Value, grow bool, visit func(reflect.Value)) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		if grow && v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		if !v.IsNil() {
			walk(v.Elem(), grow, visit)
		}
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !slices.Contains(skipped, field.Name) {
				walk(value, grow, visit)
			}
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		if grow {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		for _, element := range v.Seq2() {
			walk(element, grow, visit)
		}
	default:
		visit(v)
	}
}

// fill gives every field a positive value of its own. Byte strings fall on both sides of the size that is not copied.
func fill[M any](message M) {
	n := 1
	walk(reflect.ValueOf(message), true, func(v reflect.Value) {
		switch n++; v.Kind() {
		case reflect.Bool:
			v.SetBool(true)
		case reflect.String:
			v.SetString("s" + strconv.Itoa(n))
		case reflect.Slice:
			v.SetBytes(bytes.Repeat([]byte{byte(n)}, 4095+n/2%2))
		case reflect.Array:
			v.Index(n % 16).SetUint(uint64(n))
		case reflect.Int8:
			v.SetInt(int64(n%100 + 1))
		default:
			v.SetInt(int64(n + 200))
		}
	})
}

// values lists, in order, the fields that hold what fill gave them rather than a default.
func values[M any](message M) (all []string) {
	walk(reflect.ValueOf(message), false, func(v reflect.Value) {
		switch {
		case v.IsZero():
		case v.CanInt():
			if v.Int() > 0 && v.Int() < 10_000 {
				all = append(all, strconv.FormatInt(v.Int(), 10))
			}
		case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
			all = append(all, fmt.Sprintf("%d:%.16x", v.Len(), v.Bytes()))
		default:
			all = append(all, fmt.Sprint(v))
		}
	})
	return all
}

func eachVersion(t *testing.T, test func(t *testing.T, req protocol.Request, theirs kmsg.Request)) {
	for _, req := range requests {
		lowest, highest := req.Key().Versions()
		for version := lowest; version <= highest; version++ {
			theirs := kmsg.RequestForKey(int16(req.Key()))
			require.LessOrEqual(t, version, theirs.MaxVersion(), "kmsg does not know this version of %s", req.Key())
			theirs.SetVersion(version)
			fresh, _ := reflect.TypeAssert[protocol.Request](reflect.New(reflect.TypeOf(req).Elem()))
			t.Run(fmt.Sprint(req.Key(), "/", version), func(t *testing.T) { test(t, fresh, theirs) })
		}
	}
}

func TestEveryRequestIsListed(t *testing.T) {
	spoken := 0
	for key := range protocol.APIKey(1000) {
		if _, highest := key.Versions(); highest >= 0 {
			spoken++
		}
	}
	assert.Len(t, requests, spoken)
}

// reframe has kmsg read our frame, and requires it to write the same bytes.
func reframe(t *testing.T, ours protocol.Request, theirs kmsg.Request) {
	t.Helper()
	frame := bytes.Join(new(protocol.Writer).Frame(ours, theirs.GetVersion(), 77, "app"), nil)
	body := frame[len("size")+2+2+4+2+len("app"):]
	if theirs.IsFlexible() {
		body = body[1:]
	}
	require.NoError(t, theirs.ReadFrom(body))
	require.Equal(t, kmsg.NewRequestFormatter(kmsg.FormatterClientID("app")).AppendRequest(nil, theirs, 77), frame)
}

func TestRequests(t *testing.T) {
	sent := map[protocol.APIKey][]string{}
	eachVersion(t, func(t *testing.T, ours protocol.Request, theirs kmsg.Request) {
		reframe(t, ours, theirs) // with every nullable field null
		fill(ours)
		reframe(t, ours, theirs)
		rest := values(ours)
		for _, value := range values(theirs) {
			at := slices.Index(rest, value)
			require.GreaterOrEqual(t, at, 0, "%s is out of place in %v", value, values(ours))
			rest = rest[at+1:]
		}
		sent[ours.Key()] = append(sent[ours.Key()], values(theirs)...)
		if id := reflect.ValueOf(theirs).Elem().FieldByName("ReplicaID"); id.IsValid() {
			assert.EqualValues(t, -1, id.Int(), "a client is no replica")
		}
	})
	for _, req := range requests {
		fill(req)
		assert.Subset(t, sent[req.Key()], values(req), "a field of %s is sent in no version", req.Key())
	}
}

// dropEarlyTags clears the tagged fields that kmsg writes in versions older than Kafka's schemas allow.
func dropEarlyTags(resp kmsg.Response) {
	if r, ok := resp.(*kmsg.FetchResponse); ok && r.Version < 16 {
		r.Brokers = nil
	}
	if r, ok := resp.(*kmsg.ProduceResponse); ok && r.Version < 10 {
		r.Brokers = nil
		for _, topic := range r.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].CurrentLeader.Default()
			}
		}
	}
}

func TestResponses(t *testing.T) {
	eachVersion(t, func(t *testing.T, req protocol.Request, theirRequest kmsg.Request) {
		ours, _ := reflect.TypeAssert[protocol.Response](reflect.ValueOf(req).MethodByName("NewResponse").Call(nil)[0])
		version := theirRequest.GetVersion()
		full := theirRequest.ResponseKind()
		fill(full)
		dropEarlyTags(full)
		for _, sent := range []kmsg.Response{full, theirRequest.ResponseKind()} {
			body, theirs := sent.AppendTo(nil), theirRequest.ResponseKind()
			require.NoError(t, theirs.ReadFrom(body))
			require.NoError(t, ours.Decode(body, version))
			assert.Equal(t, values(theirs), values(ours))
			if throttled, ok := theirs.(kmsg.ThrottleResponse); ok {
				millis, _ := throttled.Throttle()
				assert.EqualValues(t, millis, ours.Throttle().Milliseconds())
			}
			for cut := range body {
				require.ErrorIs(t, ours.Decode(body[:cut], version), protocol.ErrMalformed)
			}
		}
	})
}

func TestGroupMessages(t *testing.T) {
	type ours interface {
		Encode() []byte
		Decode([]byte) error
	}
	type theirs interface {
		AppendTo([]byte) []byte
		ReadFrom([]byte) error
	}
	for version := range int16(4) {
		for a, b := range map[ours]theirs{
			&protocol.ConsumerProtocolSubscription{Version: version}: new(kmsg.ConsumerMemberMetadata),
			&protocol.ConsumerProtocolAssignment{Version: version}:   new(kmsg.ConsumerMemberAssignment),
		} {
			fill(a)
			wire := a.Encode()
			require.NoError(t, b.ReadFrom(wire))
			require.Equal(t, b.AppendTo(nil), wire)
			require.NoError(t, a.Decode(wire))
			assert.Equal(t, values(b), values(a))
		}
	}
}
