package fake

import (
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

const transactionVersion = "transaction.version"

// correct is the last rule of every Network.
func (c *Cluster) correct(call *faultnet.Call) {
	if call.Key != kmsg.ApiVersions && call.Version > c.maxVersion(call.Key) {
		call.Drop()
		return
	}
	switch req := call.Request.(type) {
	case *kmsg.MetadataRequest, *kmsg.FindCoordinatorRequest:
	case *kmsg.FetchRequest:
		c.fetch(call, req)
	case *kmsg.ProduceRequest:
		c.produce(call, req)
	case *kmsg.JoinGroupRequest:
		c.join(call, req)
	case *kmsg.SyncGroupRequest:
		c.sync(call, req)
	default:
		if !c.step(func() { c.correctAtOnce(call) }) {
			call.Drop()
		}
	}
}

// correctAtOnce serves the requests that never wait.
func (c *Cluster) correctAtOnce(call *faultnet.Call) {
	switch req := call.Request.(type) {
	case *kmsg.ApiVersionsRequest:
		c.apiVersions(call, req)
	case *kmsg.SASLHandshakeRequest:
		call.Fail(kerr.IllegalSaslState)
	case *kmsg.InitProducerIDRequest:
		c.initProducerID(call, req)
	case *kmsg.AddPartitionsToTxnRequest:
		c.addPartitions(call, req)
	case *kmsg.AddOffsetsToTxnRequest:
		c.addOffsets(call, req)
	case *kmsg.EndTxnRequest:
		c.endTxn(call, req)
	case *kmsg.DescribeTransactionsRequest:
		c.describeTransactions(call, req)
	case *kmsg.TxnOffsetCommitRequest:
		c.txnOffsetCommit(call, req)
	case *kmsg.OffsetFetchRequest:
		c.offsetFetch(call, req)
	case *kmsg.HeartbeatRequest:
		c.heartbeat(call, req)
	case *kmsg.OffsetCommitRequest:
		c.offsetCommit(call, req)
	case *kmsg.LeaveGroupRequest:
		c.leave(call, req)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		c.consumerHeartbeat(call, req)
	case *kmsg.DeleteTopicsRequest, *kmsg.ElectLeadersRequest:
		call.Forward() // not between a leader's checks and its append
	}
}

// step runs f under the lock, unless the cluster has stopped.
func (c *Cluster) step(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.closed:
		return false
	default:
		f()
		return true
	}
}

func (c *Cluster) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() { c.step(f) })
}

// ask sends a request straight to kfake. It needs c.mu.
func (c *Cluster) ask(node int32, req kmsg.Request) kmsg.Response {
	if c.direct[node] == nil {
		c.direct[node] = must(c.virtual.DialContext(context.Background(), "tcp", c.Addr(node)))
	}
	return must(faultnet.Exchange(c.direct[node], req))
}

// must is for calls that only a fault in this package can fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func nodeOf(call *faultnet.Call) int32 {
	_, port, _ := net.SplitHostPort(call.Addr)
	return int32(must(strconv.Atoi(port)) - firstPort)
}

// reader serves the checker's requests. It needs c.mu.
type reader struct {
	c    *Cluster
	node int32
}

func (r reader) Request(_ context.Context, req kmsg.Request) (kmsg.Response, error) {
	if fetch, ok := req.(*kmsg.OffsetFetchRequest); ok {
		fetch.Version, fetch.RequireStable = 8, false
		resp := r.c.ask(r.c.CoordinatorFor(fetch.Groups[0].Group), fetch).(*kmsg.OffsetFetchResponse)
		r.c.correctOffsets(fetch, resp, true)
		return resp, nil
	}
	req.SetVersion(12) // of both Metadata and Fetch
	return r.c.ask(max(r.node, 0), req), nil
}

func (c *Cluster) maxVersion(key kmsg.Key) int16 {
	if c.config.Versions == nil {
		return key.Request().MaxVersion()
	}
	if version, ok := c.config.Versions.LookupMaxKeyVersion(key.Int16()); ok {
		return version
	}
	return -1
}

// SetTransactionVersion finalizes transaction.version: 1 is classic, 2 is v2.
func (c *Cluster) SetTransactionVersion(level int16) {
	c.step(func() {
		c.level = level
		c.featuresEpoch++
	})
}

// TransactionVersion returns the level of transaction.version.
func (c *Cluster) TransactionVersion() (level int16) {
	c.step(func() { level = c.level })
	return level
}

func (c *Cluster) apiVersions(call *faultnet.Call, req *kmsg.ApiVersionsRequest) {
	if limit := c.maxVersion(kmsg.ApiVersions); req.Version > limit {
		resp := &kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code}
		resp.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: req.Key(), MaxVersion: limit}}
		call.Reply(resp)
		resp.Version = 0
		return
	}
	if c.versions == nil {
		c.versions = c.advertised()
	}
	resp := *c.versions
	resp.FinalizedFeaturesEpoch = 1 + c.featuresEpoch
	if c.maxVersion(kmsg.EndTxn) >= 5 {
		feature := kmsg.ApiVersionsResponseFinalizedFeature{Name: transactionVersion, MinVersionLevel: c.level, MaxVersionLevel: c.level}
		resp.FinalizedFeatures = append(slices.Clip(resp.FinalizedFeatures), feature)
	}
	call.Reply(&resp)
}

// advertised returns kfake's versions within Config.Versions, less transaction.version.
func (c *Cluster) advertised() *kmsg.ApiVersionsResponse {
	resp := c.ask(0, &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "fake", ClientSoftwareVersion: "1"}).(*kmsg.ApiVersionsResponse)
	for i, api := range resp.ApiKeys {
		resp.ApiKeys[i].MaxVersion = min(api.MaxVersion, c.maxVersion(kmsg.Key(api.ApiKey)))
	}
	resp.ApiKeys = slices.DeleteFunc(resp.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.MaxVersion < api.MinVersion })
	resp.FinalizedFeatures = slices.DeleteFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == transactionVersion || c.maxVersion(kmsg.EndTxn) < 5
	})
	return resp
}

// topicName returns the name of a topic that a request gives by name or by ID, or "".
func (c *Cluster) topicName(name string, id [16]byte) string {
	if name != "" {
		return name
	}
	if info := c.TopicIDInfo(id); info != nil {
		return info.Topic
	}
	return ""
}
