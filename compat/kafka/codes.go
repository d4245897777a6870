package kafka

import "fmt"

// ErrorCode is negative for the client's own errors, and otherwise Kafka's code.
type ErrorCode int

// The codes, under librdkafka's numbers.
const (
	ErrBadMsg                             ErrorCode = -199
	ErrBadCompression                     ErrorCode = -198
	ErrDestroy                            ErrorCode = -197
	ErrFail                               ErrorCode = -196
	ErrTransport                          ErrorCode = -195
	ErrCritSysResource                    ErrorCode = -194
	ErrResolve                            ErrorCode = -193
	ErrMsgTimedOut                        ErrorCode = -192
	ErrPartitionEOF                       ErrorCode = -191
	ErrUnknownPartition                   ErrorCode = -190
	ErrFs                                 ErrorCode = -189
	ErrUnknownTopic                       ErrorCode = -188
	ErrAllBrokersDown                     ErrorCode = -187
	ErrInvalidArg                         ErrorCode = -186
	ErrTimedOut                           ErrorCode = -185
	ErrQueueFull                          ErrorCode = -184
	ErrIsrInsuff                          ErrorCode = -183
	ErrNodeUpdate                         ErrorCode = -182
	ErrSsl                                ErrorCode = -181
	ErrWaitCoord                          ErrorCode = -180
	ErrUnknownGroup                       ErrorCode = -179
	ErrInProgress                         ErrorCode = -178
	ErrPrevInProgress                     ErrorCode = -177
	ErrExistingSubscription               ErrorCode = -176
	ErrAssignPartitions                   ErrorCode = -175
	ErrRevokePartitions                   ErrorCode = -174
	ErrConflict                           ErrorCode = -173
	ErrState                              ErrorCode = -172
	ErrUnknownProtocol                    ErrorCode = -171
	ErrNotImplemented                     ErrorCode = -170
	ErrAuthentication                     ErrorCode = -169
	ErrNoOffset                           ErrorCode = -168
	ErrOutdated                           ErrorCode = -167
	ErrTimedOutQueue                      ErrorCode = -166
	ErrUnsupportedFeature                 ErrorCode = -165
	ErrWaitCache                          ErrorCode = -164
	ErrIntr                               ErrorCode = -163
	ErrKeySerialization                   ErrorCode = -162
	ErrValueSerialization                 ErrorCode = -161
	ErrKeyDeserialization                 ErrorCode = -160
	ErrValueDeserialization               ErrorCode = -159
	ErrPartial                            ErrorCode = -158
	ErrReadOnly                           ErrorCode = -157
	ErrNoent                              ErrorCode = -156
	ErrUnderflow                          ErrorCode = -155
	ErrInvalidType                        ErrorCode = -154
	ErrRetry                              ErrorCode = -153
	ErrPurgeQueue                         ErrorCode = -152
	ErrPurgeInflight                      ErrorCode = -151
	ErrFatal                              ErrorCode = -150
	ErrInconsistent                       ErrorCode = -149
	ErrGaplessGuarantee                   ErrorCode = -148
	ErrMaxPollExceeded                    ErrorCode = -147
	ErrUnknownBroker                      ErrorCode = -146
	ErrNotConfigured                      ErrorCode = -145
	ErrFenced                             ErrorCode = -144
	ErrApplication                        ErrorCode = -143
	ErrAssignmentLost                     ErrorCode = -142
	ErrNoop                               ErrorCode = -141
	ErrAutoOffsetReset                    ErrorCode = -140
	ErrLogTruncation                      ErrorCode = -139
	ErrInvalidDifferentRecord             ErrorCode = -138
	ErrDestroyBroker                      ErrorCode = -137
	ErrUnknown                            ErrorCode = -1
	ErrNoError                            ErrorCode = 0
	ErrOffsetOutOfRange                   ErrorCode = 1
	ErrInvalidMsg                         ErrorCode = 2
	ErrUnknownTopicOrPart                 ErrorCode = 3
	ErrInvalidMsgSize                     ErrorCode = 4
	ErrLeaderNotAvailable                 ErrorCode = 5
	ErrNotLeaderForPartition              ErrorCode = 6
	ErrRequestTimedOut                    ErrorCode = 7
	ErrBrokerNotAvailable                 ErrorCode = 8
	ErrReplicaNotAvailable                ErrorCode = 9
	ErrMsgSizeTooLarge                    ErrorCode = 10
	ErrStaleCtrlEpoch                     ErrorCode = 11
	ErrOffsetMetadataTooLarge             ErrorCode = 12
	ErrNetworkException                   ErrorCode = 13
	ErrCoordinatorLoadInProgress          ErrorCode = 14
	ErrCoordinatorNotAvailable            ErrorCode = 15
	ErrNotCoordinator                     ErrorCode = 16
	ErrTopicException                     ErrorCode = 17
	ErrRecordListTooLarge                 ErrorCode = 18
	ErrNotEnoughReplicas                  ErrorCode = 19
	ErrNotEnoughReplicasAfterAppend       ErrorCode = 20
	ErrInvalidRequiredAcks                ErrorCode = 21
	ErrIllegalGeneration                  ErrorCode = 22
	ErrInconsistentGroupProtocol          ErrorCode = 23
	ErrInvalidGroupID                     ErrorCode = 24
	ErrUnknownMemberID                    ErrorCode = 25
	ErrInvalidSessionTimeout              ErrorCode = 26
	ErrRebalanceInProgress                ErrorCode = 27
	ErrInvalidCommitOffsetSize            ErrorCode = 28
	ErrTopicAuthorizationFailed           ErrorCode = 29
	ErrGroupAuthorizationFailed           ErrorCode = 30
	ErrClusterAuthorizationFailed         ErrorCode = 31
	ErrInvalidTimestamp                   ErrorCode = 32
	ErrUnsupportedSaslMechanism           ErrorCode = 33
	ErrIllegalSaslState                   ErrorCode = 34
	ErrUnsupportedVersion                 ErrorCode = 35
	ErrTopicAlreadyExists                 ErrorCode = 36
	ErrInvalidPartitions                  ErrorCode = 37
	ErrInvalidReplicationFactor           ErrorCode = 38
	ErrInvalidReplicaAssignment           ErrorCode = 39
	ErrInvalidConfig                      ErrorCode = 40
	ErrNotController                      ErrorCode = 41
	ErrInvalidRequest                     ErrorCode = 42
	ErrUnsupportedForMessageFormat        ErrorCode = 43
	ErrPolicyViolation                    ErrorCode = 44
	ErrOutOfOrderSequenceNumber           ErrorCode = 45
	ErrDuplicateSequenceNumber            ErrorCode = 46
	ErrInvalidProducerEpoch               ErrorCode = 47
	ErrInvalidTxnState                    ErrorCode = 48
	ErrInvalidProducerIDMapping           ErrorCode = 49
	ErrInvalidTransactionTimeout          ErrorCode = 50
	ErrConcurrentTransactions             ErrorCode = 51
	ErrTransactionCoordinatorFenced       ErrorCode = 52
	ErrTransactionalIDAuthorizationFailed ErrorCode = 53
	ErrSecurityDisabled                   ErrorCode = 54
	ErrOperationNotAttempted              ErrorCode = 55
	ErrKafkaStorageError                  ErrorCode = 56
	ErrLogDirNotFound                     ErrorCode = 57
	ErrSaslAuthenticationFailed           ErrorCode = 58
	ErrUnknownProducerID                  ErrorCode = 59
	ErrReassignmentInProgress             ErrorCode = 60
	ErrDelegationTokenAuthDisabled        ErrorCode = 61
	ErrDelegationTokenNotFound            ErrorCode = 62
	ErrDelegationTokenOwnerMismatch       ErrorCode = 63
	ErrDelegationTokenRequestNotAllowed   ErrorCode = 64
	ErrDelegationTokenAuthorizationFailed ErrorCode = 65
	ErrDelegationTokenExpired             ErrorCode = 66
	ErrInvalidPrincipalType               ErrorCode = 67
	ErrNonEmptyGroup                      ErrorCode = 68
	ErrGroupIDNotFound                    ErrorCode = 69
	ErrFetchSessionIDNotFound             ErrorCode = 70
	ErrInvalidFetchSessionEpoch           ErrorCode = 71
	ErrListenerNotFound                   ErrorCode = 72
	ErrTopicDeletionDisabled              ErrorCode = 73
	ErrFencedLeaderEpoch                  ErrorCode = 74
	ErrUnknownLeaderEpoch                 ErrorCode = 75
	ErrUnsupportedCompressionType         ErrorCode = 76
	ErrStaleBrokerEpoch                   ErrorCode = 77
	ErrOffsetNotAvailable                 ErrorCode = 78
	ErrMemberIDRequired                   ErrorCode = 79
	ErrPreferredLeaderNotAvailable        ErrorCode = 80
	ErrGroupMaxSizeReached                ErrorCode = 81
	ErrFencedInstanceID                   ErrorCode = 82
	ErrEligibleLeadersNotAvailable        ErrorCode = 83
	ErrElectionNotNeeded                  ErrorCode = 84
	ErrNoReassignmentInProgress           ErrorCode = 85
	ErrGroupSubscribedToTopic             ErrorCode = 86
	ErrInvalidRecord                      ErrorCode = 87
	ErrUnstableOffsetCommit               ErrorCode = 88
	ErrThrottlingQuotaExceeded            ErrorCode = 89
	ErrProducerFenced                     ErrorCode = 90
	ErrResourceNotFound                   ErrorCode = 91
	ErrDuplicateResource                  ErrorCode = 92
	ErrUnacceptableCredential             ErrorCode = 93
	ErrInconsistentVoterSet               ErrorCode = 94
	ErrInvalidUpdateVersion               ErrorCode = 95
	ErrFeatureUpdateFailed                ErrorCode = 96
	ErrPrincipalDeserializationFailure    ErrorCode = 97
	ErrUnknownTopicID                     ErrorCode = 100
	ErrFencedMemberEpoch                  ErrorCode = 110
	ErrUnreleasedInstanceID               ErrorCode = 111
	ErrUnsupportedAssignor                ErrorCode = 112
	ErrStaleMemberEpoch                   ErrorCode = 113
	ErrUnknownSubscriptionID              ErrorCode = 117
	ErrTelemetryTooLarge                  ErrorCode = 118
	ErrRebootstrapRequired                ErrorCode = 129
)

// String returns librdkafka's text for the code, on which some programs match.
func (c ErrorCode) String() string {
	if text, known := codeTexts[c]; known {
		return text
	}
	return fmt.Sprintf("Err-%d?", int(c))
}

var codeTexts = map[ErrorCode]string{
	ErrBadMsg:                             "Local: Bad message format",
	ErrBadCompression:                     "Local: Invalid compressed data",
	ErrDestroy:                            "Local: Broker handle destroyed for termination",
	ErrFail:                               "Local: Communication failure with broker",
	ErrTransport:                          "Local: Broker transport failure",
	ErrCritSysResource:                    "Local: Critical system resource failure",
	ErrResolve:                            "Local: Host resolution failure",
	ErrMsgTimedOut:                        "Local: Message timed out",
	ErrPartitionEOF:                       "Broker: No more messages",
	ErrUnknownPartition:                   "Local: Unknown partition",
	ErrFs:                                 "Local: File or filesystem error",
	ErrUnknownTopic:                       "Local: Unknown topic",
	ErrAllBrokersDown:                     "Local: All broker connections are down",
	ErrInvalidArg:                         "Local: Invalid argument or configuration",
	ErrTimedOut:                           "Local: Timed out",
	ErrQueueFull:                          "Local: Queue full",
	ErrIsrInsuff:                          "Local: ISR count insufficient",
	ErrNodeUpdate:                         "Local: Broker node update",
	ErrSsl:                                "Local: SSL error",
	ErrWaitCoord:                          "Local: Waiting for coordinator",
	ErrUnknownGroup:                       "Local: Unknown group",
	ErrInProgress:                         "Local: Operation in progress",
	ErrPrevInProgress:                     "Local: Previous operation in progress",
	ErrExistingSubscription:               "Local: Existing subscription",
	ErrAssignPartitions:                   "Local: Assign partitions",
	ErrRevokePartitions:                   "Local: Revoke partitions",
	ErrConflict:                           "Local: Conflicting use",
	ErrState:                              "Local: Erroneous state",
	ErrUnknownProtocol:                    "Local: Unknown protocol",
	ErrNotImplemented:                     "Local: Not implemented",
	ErrAuthentication:                     "Local: Authentication failure",
	ErrNoOffset:                           "Local: No offset stored",
	ErrOutdated:                           "Local: Outdated",
	ErrTimedOutQueue:                      "Local: Timed out in queue",
	ErrUnsupportedFeature:                 "Local: Required feature not supported by broker",
	ErrWaitCache:                          "Local: Awaiting cache update",
	ErrIntr:                               "Local: Operation interrupted",
	ErrKeySerialization:                   "Local: Key serialization error",
	ErrValueSerialization:                 "Local: Value serialization error",
	ErrKeyDeserialization:                 "Local: Key deserialization error",
	ErrValueDeserialization:               "Local: Value deserialization error",
	ErrPartial:                            "Local: Partial response",
	ErrReadOnly:                           "Local: Read-only object",
	ErrNoent:                              "Local: No such entry",
	ErrUnderflow:                          "Local: Read underflow",
	ErrInvalidType:                        "Local: Invalid type",
	ErrRetry:                              "Local: Retry operation",
	ErrPurgeQueue:                         "Local: Purged in queue",
	ErrPurgeInflight:                      "Local: Purged in flight",
	ErrFatal:                              "Local: Fatal error",
	ErrInconsistent:                       "Local: Inconsistent state",
	ErrGaplessGuarantee:                   "Local: Gap-less ordering would not be guaranteed if proceeding",
	ErrMaxPollExceeded:                    "Local: Maximum application poll interval (max.poll.interval.ms) exceeded",
	ErrUnknownBroker:                      "Local: Unknown broker",
	ErrNotConfigured:                      "Local: Functionality not configured",
	ErrFenced:                             "Local: This instance has been fenced by a newer instance",
	ErrApplication:                        "Local: Application generated error",
	ErrAssignmentLost:                     "Local: Group partition assignment lost",
	ErrNoop:                               "Local: No operation performed",
	ErrAutoOffsetReset:                    "Local: No offset to automatically reset to",
	ErrLogTruncation:                      "Local: Partition log truncation detected",
	ErrInvalidDifferentRecord:             "Local: an invalid record in the same batch caused the failure of this message too",
	ErrDestroyBroker:                      "Local: Broker handle destroyed without termination",
	ErrUnknown:                            "Unknown broker error",
	ErrNoError:                            "Success",
	ErrOffsetOutOfRange:                   "Broker: Offset out of range",
	ErrInvalidMsg:                         "Broker: Invalid message",
	ErrUnknownTopicOrPart:                 "Broker: Unknown topic or partition",
	ErrInvalidMsgSize:                     "Broker: Invalid message size",
	ErrLeaderNotAvailable:                 "Broker: Leader not available",
	ErrNotLeaderForPartition:              "Broker: Not leader for partition",
	ErrRequestTimedOut:                    "Broker: Request timed out",
	ErrBrokerNotAvailable:                 "Broker: Broker not available",
	ErrReplicaNotAvailable:                "Broker: Replica not available",
	ErrMsgSizeTooLarge:                    "Broker: Message size too large",
	ErrStaleCtrlEpoch:                     "Broker: StaleControllerEpochCode",
	ErrOffsetMetadataTooLarge:             "Broker: Offset metadata string too large",
	ErrNetworkException:                   "Broker: Broker disconnected before response received",
	ErrCoordinatorLoadInProgress:          "Broker: Coordinator load in progress",
	ErrCoordinatorNotAvailable:            "Broker: Coordinator not available",
	ErrNotCoordinator:                     "Broker: Not coordinator",
	ErrTopicException:                     "Broker: Invalid topic",
	ErrRecordListTooLarge:                 "Broker: Message batch larger than configured server segment size",
	ErrNotEnoughReplicas:                  "Broker: Not enough in-sync replicas",
	ErrNotEnoughReplicasAfterAppend:       "Broker: Message(s) written to insufficient number of in-sync replicas",
	ErrInvalidRequiredAcks:                "Broker: Invalid required acks value",
	ErrIllegalGeneration:                  "Broker: Specified group generation id is not valid",
	ErrInconsistentGroupProtocol:          "Broker: Inconsistent group protocol",
	ErrInvalidGroupID:                     "Broker: Invalid group.id",
	ErrUnknownMemberID:                    "Broker: Unknown member",
	ErrInvalidSessionTimeout:              "Broker: Invalid session timeout",
	ErrRebalanceInProgress:                "Broker: Group rebalance in progress",
	ErrInvalidCommitOffsetSize:            "Broker: Commit offset data size is not valid",
	ErrTopicAuthorizationFailed:           "Broker: Topic authorization failed",
	ErrGroupAuthorizationFailed:           "Broker: Group authorization failed",
	ErrClusterAuthorizationFailed:         "Broker: Cluster authorization failed",
	ErrInvalidTimestamp:                   "Broker: Invalid timestamp",
	ErrUnsupportedSaslMechanism:           "Broker: Unsupported SASL mechanism",
	ErrIllegalSaslState:                   "Broker: Request not valid in current SASL state",
	ErrUnsupportedVersion:                 "Broker: API version not supported",
	ErrTopicAlreadyExists:                 "Broker: Topic already exists",
	ErrInvalidPartitions:                  "Broker: Invalid number of partitions",
	ErrInvalidReplicationFactor:           "Broker: Invalid replication factor",
	ErrInvalidReplicaAssignment:           "Broker: Invalid replica assignment",
	ErrInvalidConfig:                      "Broker: Configuration is invalid",
	ErrNotController:                      "Broker: Not controller for cluster",
	ErrInvalidRequest:                     "Broker: Invalid request",
	ErrUnsupportedForMessageFormat:        "Broker: Message format on broker does not support request",
	ErrPolicyViolation:                    "Broker: Policy violation",
	ErrOutOfOrderSequenceNumber:           "Broker: Broker received an out of order sequence number",
	ErrDuplicateSequenceNumber:            "Broker: Broker received a duplicate sequence number",
	ErrInvalidProducerEpoch:               "Broker: Producer attempted an operation with an old epoch",
	ErrInvalidTxnState:                    "Broker: Producer attempted a transactional operation in an invalid state",
	ErrInvalidProducerIDMapping:           "Broker: Producer attempted to use a producer id which is not currently assigned to its transactional id",
	ErrInvalidTransactionTimeout:          "Broker: Transaction timeout is larger than the maximum value allowed by the broker's max.transaction.timeout.ms",
	ErrConcurrentTransactions:             "Broker: Producer attempted to update a transaction while another concurrent operation on the same transaction was ongoing",
	ErrTransactionCoordinatorFenced:       "Broker: Indicates that the transaction coordinator sending a WriteTxnMarker is no longer the current coordinator for a given producer",
	ErrTransactionalIDAuthorizationFailed: "Broker: Transactional Id authorization failed",
	ErrSecurityDisabled:                   "Broker: Security features are disabled",
	ErrOperationNotAttempted:              "Broker: Operation not attempted",
	ErrKafkaStorageError:                  "Broker: Disk error when trying to access log file on disk",
	ErrLogDirNotFound:                     "Broker: The user-specified log directory is not found in the broker config",
	ErrSaslAuthenticationFailed:           "Broker: SASL Authentication failed",
	ErrUnknownProducerID:                  "Broker: Unknown Producer Id",
	ErrReassignmentInProgress:             "Broker: Partition reassignment is in progress",
	ErrDelegationTokenAuthDisabled:        "Broker: Delegation Token feature is not enabled",
	ErrDelegationTokenNotFound:            "Broker: Delegation Token is not found on server",
	ErrDelegationTokenOwnerMismatch:       "Broker: Specified Principal is not valid Owner/Renewer",
	ErrDelegationTokenRequestNotAllowed:   "Broker: Delegation Token requests are not allowed on this connection",
	ErrDelegationTokenAuthorizationFailed: "Broker: Delegation Token authorization failed",
	ErrDelegationTokenExpired:             "Broker: Delegation Token is expired",
	ErrInvalidPrincipalType:               "Broker: Supplied principalType is not supported",
	ErrNonEmptyGroup:                      "Broker: The group is not empty",
	ErrGroupIDNotFound:                    "Broker: The group id does not exist",
	ErrFetchSessionIDNotFound:             "Broker: The fetch session ID was not found",
	ErrInvalidFetchSessionEpoch:           "Broker: The fetch session epoch is invalid",
	ErrListenerNotFound:                   "Broker: No matching listener",
	ErrTopicDeletionDisabled:              "Broker: Topic deletion is disabled",
	ErrFencedLeaderEpoch:                  "Broker: Leader epoch is older than broker epoch",
	ErrUnknownLeaderEpoch:                 "Broker: Leader epoch is newer than broker epoch",
	ErrUnsupportedCompressionType:         "Broker: Unsupported compression type",
	ErrStaleBrokerEpoch:                   "Broker: Broker epoch has changed",
	ErrOffsetNotAvailable:                 "Broker: Leader high watermark is not caught up",
	ErrMemberIDRequired:                   "Broker: Group member needs a valid member ID",
	ErrPreferredLeaderNotAvailable:        "Broker: Preferred leader was not available",
	ErrGroupMaxSizeReached:                "Broker: Consumer group has reached maximum size",
	ErrFencedInstanceID:                   "Broker: Static consumer fenced by other consumer with same group.instance.id",
	ErrEligibleLeadersNotAvailable:        "Broker: Eligible partition leaders are not available",
	ErrElectionNotNeeded:                  "Broker: Leader election not needed for topic partition",
	ErrNoReassignmentInProgress:           "Broker: No partition reassignment is in progress",
	ErrGroupSubscribedToTopic:             "Broker: Deleting offsets of a topic while the consumer group is subscribed to it",
	ErrInvalidRecord:                      "Broker: Broker failed to validate record",
	ErrUnstableOffsetCommit:               "Broker: There are unstable offsets that need to be cleared",
	ErrThrottlingQuotaExceeded:            "Broker: Throttling quota has been exceeded",
	ErrProducerFenced:                     "Broker: There is a newer producer with the same transactionalId which fences the current one",
	ErrResourceNotFound:                   "Broker: Request illegally referred to resource that does not exist",
	ErrDuplicateResource:                  "Broker: Request illegally referred to the same resource twice",
	ErrUnacceptableCredential:             "Broker: Requested credential would not meet criteria for acceptability",
	ErrInconsistentVoterSet:               "Broker: Indicates that the either the sender or recipient of a voter-only request is not one of the expected voters",
	ErrInvalidUpdateVersion:               "Broker: Invalid update version",
	ErrFeatureUpdateFailed:                "Broker: Unable to update finalized features due to server error",
	ErrPrincipalDeserializationFailure:    "Broker: Request principal deserialization failed during forwarding",
	ErrUnknownTopicID:                     "Broker: Unknown topic id",
	ErrFencedMemberEpoch:                  "Broker: The member epoch is fenced by the group coordinator",
	ErrUnreleasedInstanceID:               "Broker: The instance ID is still used by another member in the consumer group",
	ErrUnsupportedAssignor:                "Broker: The assignor or its version range is not supported by the consumer group",
	ErrStaleMemberEpoch:                   "Broker: The member epoch is stale",
	ErrUnknownSubscriptionID:              "Broker: Client sent a push telemetry request with an invalid or outdated subscription ID",
	ErrTelemetryTooLarge:                  "Broker: Client sent a push telemetry request larger than the maximum size the broker will accept",
	ErrRebootstrapRequired:                "Broker: Client metadata is stale, client should rebootstrap to obtain new metadata",
}
