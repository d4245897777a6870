package main

// An api is a request that semel sends, and the versions of it that semel speaks.
// The lowest is the newest that Kafka 2.5 has, or the oldest that the schemas still describe.
type api struct {
	name     string
	min, max int
}

var apis = []api{
	{"Produce", 8, 13},
	{"Fetch", 11, 18},
	{"ListOffsets", 5, 11},
	{"Metadata", 9, 13},
	{"OffsetCommit", 8, 10},
	{"OffsetFetch", 7, 10},
	{"FindCoordinator", 3, 3}, // later versions only batch the lookup
	{"JoinGroup", 7, 9},
	{"Heartbeat", 4, 4},
	{"LeaveGroup", 4, 5},
	{"SyncGroup", 5, 5},
	{"SaslHandshake", 1, 1},
	{"ApiVersions", 0, 4}, // any broker must be able to say that it is too old
	{"CreateTopics", 5, 7},
	{"DeleteTopics", 4, 6},
	{"InitProducerId", 3, 5},
	{"OffsetForLeaderEpoch", 3, 4},
	{"AddPartitionsToTxn", 1, 3}, // later versions are for brokers only
	{"AddOffsetsToTxn", 1, 4},
	{"EndTxn", 1, 5},
	{"WriteTxnMarkers", 1, 2},
	{"TxnOffsetCommit", 3, 6},
	{"DescribeConfigs", 2, 4},
	{"SaslAuthenticate", 2, 2},
	{"DescribeProducers", 0, 0},
	{"DescribeTransactions", 0, 0},
	{"ListTransactions", 0, 2},
	{"ConsumerGroupHeartbeat", 0, 1},
}

// embedded lists the messages that group members exchange inside JoinGroup and SyncGroup.
var embedded = []api{
	{"ConsumerProtocolSubscription", 0, 3},
	{"ConsumerProtocolAssignment", 0, 3},
}

// omitted names the fields that are left out of the Go structs, as "Message.Field". A request writes
// the value given here, or the schema's default if that is empty. A response's field must be tagged.
var omitted = map[string]string{
	"FetchRequest.ClusterId":                             "",
	"FetchRequest.ReplicaId":                             "",
	"FetchRequest.ReplicaState":                          "",
	"FetchRequest.LastFetchedEpoch":                      "",
	"FetchRequest.LogStartOffset":                        "",
	"FetchRequest.ReplicaDirectoryId":                    "",
	"FetchRequest.HighWatermark":                         "",
	"FetchResponse.DivergingEpoch":                       "",
	"FetchResponse.SnapshotId":                           "",
	"ListOffsetsRequest.ReplicaId":                       "-1", // a consumer; 0 would be a broker
	"OffsetForLeaderEpochRequest.ReplicaId":              "-1",
	"MetadataRequest.IncludeClusterAuthorizedOperations": "",
	"MetadataRequest.IncludeTopicAuthorizedOperations":   "",
	"OffsetFetchRequest.MemberId":                        "",
	"OffsetFetchRequest.MemberEpoch":                     "",
	"ApiVersionsResponse.ZkMigrationReady":               "",
	"ListTransactionsRequest.TransactionalIdPattern":     "",
}
