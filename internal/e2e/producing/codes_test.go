package producing

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/producer"
	p "github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

// decisions says what the user is told when a request is answered with a code, once.
type decisions map[outcome][]p.Error

// newer stands for any code that a later Kafka adds.
const newer p.Error = 999

// afterwards are the codes that a broker can also give when it has acted on the request.
var afterwards = []p.Error{
	p.ErrUnknownServerError, p.ErrRequestTimedOut, p.ErrNotEnoughReplicasAfterAppend, p.ErrNotLeaderOrFollower,
	p.ErrKafkaStorageError, p.ErrNotCoordinator, p.ErrCoordinatorNotAvailable, newer,
}

// each runs test for each code, with a rule that gives it.
func (d decisions) each(t *testing.T, key kmsg.Key, test func(*testing.T, faultnet.Rule, p.Error, outcome)) {
	for want, codes := range d {
		for _, code := range codes {
			answer, name := &kerr.Error{Code: int16(code)}, fmt.Sprintf("%s/%s", key.Name(), code.Name())
			t.Run(name, func(t *testing.T) { test(t, faultnet.Fail(answer), code, want) })
			if slices.Contains(afterwards, code) {
				t.Run(name+" afterwards", func(t *testing.T) { test(t, faultnet.FailAfter(answer), code, want) })
			}
		}
	}
}

func (w *world) wantOutcome(err error, code p.Error, want outcome) {
	w.Helper()
	require.Equal(w, want, outcomeOf(err), "%v", err)
	require.NoError(w, w.ctx.Err())
	if err != nil {
		require.ErrorIs(w, err, code)
	}
}

var (
	leaderTrouble = []p.Error{
		p.ErrUnknownTopicOrPartition, p.ErrUnknownTopicID, p.ErrInconsistentTopicID, p.ErrLeaderNotAvailable, p.ErrNotLeaderOrFollower,
		p.ErrReplicaNotAvailable, p.ErrFencedLeaderEpoch, p.ErrRequestTimedOut, p.ErrNotEnoughReplicas, p.ErrNotEnoughReplicasAfterAppend,
		p.ErrKafkaStorageError, p.ErrNetworkException, p.ErrThrottlingQuotaExceeded, p.ErrCorruptMessage, p.ErrUnknownServerError,
	}
	recordRefusals = []p.Error{
		p.ErrMessageTooLarge, p.ErrRecordListTooLarge, p.ErrInvalidRecord, p.ErrInvalidTimestamp, p.ErrInvalidTopicException,
		p.ErrInvalidRequiredAcks, p.ErrUnsupportedCompressionType, p.ErrUnsupportedForMessageFormat, p.ErrPolicyViolation,
		p.ErrTopicAuthorizationFailed, p.ErrClusterAuthorizationFailed, p.ErrTransactionalIDAuthorizationFailed,
	}
	coordinatorTrouble = []p.Error{
		p.ErrCoordinatorNotAvailable, p.ErrCoordinatorLoadInProgress, p.ErrNotCoordinator, p.ErrConcurrentTransactions,
	}
	topicTrouble = []p.Error{
		p.ErrUnknownTopicOrPartition, p.ErrInvalidReplicationFactor, p.ErrInvalidPartitions, p.ErrPolicyViolation, p.ErrUnknownServerError, newer,
	}
	sequenceErrors = []p.Error{p.ErrOutOfOrderSequenceNumber, p.ErrUnknownProducerID}
	staleEpochs    = []p.Error{p.ErrProducerFenced, p.ErrInvalidProducerEpoch}
	strange        = []p.Error{p.ErrInvalidRequest, p.ErrUnsupportedVersion, newer}
)

func codes(list []p.Error, more ...p.Error) []p.Error { return slices.Concat(list, more) }

func TestErrorCodesOfTheIdempotentProducer(t *testing.T) {
	for key, table := range map[kmsg.Key]decisions{
		kmsg.Produce: {
			succeeded: codes(slices.Concat(leaderTrouble, sequenceErrors), p.ErrInvalidProducerEpoch),
			notStored: codes(recordRefusals, p.ErrInvalidTxnState),
			unknown:   strange,
		},
		kmsg.Metadata: {
			succeeded: codes(topicTrouble, p.ErrLeaderNotAvailable, p.ErrRequestTimedOut, p.ErrThrottlingQuotaExceeded, p.ErrRebootstrapRequired),
			notStored: {p.ErrTopicAuthorizationFailed, p.ErrInvalidTopicException},
		},
		kmsg.InitProducerID: {
			succeeded: codes(coordinatorTrouble, p.ErrRequestTimedOut),
			notStored: codes(strange, p.ErrClusterAuthorizationFailed, p.ErrUnknownServerError),
		},
	} {
		table.each(t, key, func(t *testing.T, rule faultnet.Rule, code p.Error, want outcome) {
			onFake(t, 1, func(w *world) {
				if key == kmsg.Metadata && code != p.ErrRebootstrapRequired {
					rule = topicsFail(code) // with the brokers still listed
				}
				var given atomic.Bool
				w.net.On(key, func(c *faultnet.Call) {
					if req, ok := c.Request.(*kmsg.MetadataRequest); (!ok || len(req.Topics) > 0) && !given.Swap(true) {
						rule(c)
					}
				})
				client, err := producer.New(w.ctx, w.cluster, producer.Config{})
				if err == nil {
					_, err = client.SendSync(w.ctx, w.message("a"))
					w.write(client, "b")
					_ = client.Close(w.ctx)
				}
				w.wantOutcome(err, code, want)
				switch {
				case want == succeeded:
					w.wantValues("a", "b")
				case want == notStored && client != nil:
					w.wantValues("b")
				}
			})
		})
	}
}

func TestTopicErrorThatLastsIsReported(t *testing.T) {
	for _, code := range topicTrouble {
		onFake(t, 1, func(w *world) {
			w.net.On(kmsg.Metadata, topicsFail(code))
			_, err := w.producer(producer.Config{}).Send(w.within(5*time.Second), w.message("a"))
			w.wantOutcome(err, code, notStored)
		})
	}
}

func TestCommitAfterTheIDHasExpired(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		client := w.txnProducer(txn.Config{})
		tx := w.begin(client, "a")
		w.net.Cut()
		w.awaitNothingOpen()
		w.fake.ExpireTransactionalIDs()
		w.net.Heal()
		w.wantAborted(tx.Commit(w.ctx), worthRetrying)
		w.wantAftermath(client, worthRetrying)
	})
}

func TestDuplicateSequenceIsASuccessWithoutAnOffset(t *testing.T) {
	onFake(t, 1, func(w *world) {
		w.net.Once(kmsg.Produce, faultnet.FailAfter(kerr.DuplicateSequenceNumber))
		require.EqualValues(w, -1, w.stored(w.send(w.producer(producer.Config{}), w.message("a"))).Offset)
		w.wantValues("a")
	})
}

// These may pass, but usually mean that something is broken, so they do not wait for DeliveryTimeout.
func TestOddErrorsAreRetriedOnlyBriefly(t *testing.T) {
	for code, want := range map[*kerr.Error]outcome{kerr.CorruptMessage: notStored, kerr.UnknownServerError: unknown} {
		onFake(t, 1, func(w *world) {
			w.net.On(kmsg.Produce, faultnet.Fail(code))
			_, err := w.producer(producer.Config{}).SendSync(w.within(time.Second), w.message("a"))
			w.wantOutcome(err, p.Error(code.Code), want)
			require.NotErrorIs(w, err, context.DeadlineExceeded)
		})
	}
}

func TestErrorCodesOfTransactions(t *testing.T) {
	denied := p.ErrTransactionalIDAuthorizationFailed
	retried := codes(coordinatorTrouble, p.ErrRequestTimedOut)
	abortable := []p.Error{p.ErrTransactionAbortable, p.ErrInvalidProducerIDMapping}
	for key, table := range map[kmsg.Key]decisions{
		kmsg.FindCoordinator: {
			succeeded: codes(coordinatorTrouble[:3], p.ErrUnknownServerError),
			notStored: codes(strange, denied, p.ErrClusterAuthorizationFailed),
		},
		kmsg.InitProducerID: {
			succeeded: retried,
			notStored: codes(strange, denied, p.ErrClusterAuthorizationFailed, p.ErrInvalidTransactionTimeout, p.ErrUnknownServerError),
			fenced:    staleEpochs,
		},
		kmsg.AddPartitionsToTxn: {
			succeeded:     codes(retried, p.ErrUnknownTopicOrPartition, p.ErrOperationNotAttempted),
			worthRetrying: codes(abortable, p.ErrUnknownServerError),
			notStored:     codes(strange, denied, p.ErrTopicAuthorizationFailed),
			fenced:        codes(staleEpochs, p.ErrInvalidTxnState),
		},
		kmsg.AddOffsetsToTxn: {
			succeeded:     retried,
			worthRetrying: codes(abortable, p.ErrUnknownServerError),
			notStored:     codes(strange, denied, p.ErrGroupAuthorizationFailed),
			fenced:        codes(staleEpochs, p.ErrInvalidTxnState),
		},
		kmsg.Produce: {
			succeeded:     slices.Concat(leaderTrouble, coordinatorTrouble),
			worthRetrying: slices.Concat(abortable, sequenceErrors),
			notStored:     slices.Concat(recordRefusals, strange),
			fenced:        codes(staleEpochs, p.ErrInvalidTxnState),
		},
		kmsg.TxnOffsetCommit: {
			succeeded: codes(retried, p.ErrUnknownTopicOrPartition, p.ErrNetworkException),
			worthRetrying: codes(abortable, p.ErrUnknownServerError, p.ErrIllegalGeneration, p.ErrUnknownMemberID, p.ErrStaleMemberEpoch,
				p.ErrRebalanceInProgress, p.ErrGroupIDNotFound),
			notStored: codes(strange, denied, p.ErrGroupAuthorizationFailed, p.ErrTopicAuthorizationFailed, p.ErrInvalidGroupID,
				p.ErrOffsetMetadataTooLarge, p.ErrInvalidCommitOffsetSize, p.ErrUnsupportedForMessageFormat),
			fenced: codes(staleEpochs, p.ErrInvalidTxnState, p.ErrFencedInstanceID),
		},
		kmsg.EndTxn: {
			succeeded:     codes(slices.Concat(retried, strange), p.ErrUnknownServerError), // only a repeat can tell what these did
			worthRetrying: {p.ErrTransactionAbortable},
			notStored:     {denied},
			fenced:        codes(staleEpochs, p.ErrInvalidTxnState),
		},
	} {
		table.each(t, key, func(t *testing.T, rule faultnet.Rule, code p.Error, want outcome) {
			eachProtocolOnFake(t, 1, func(w *world) {
				fault := w.net.Once(key, rule)
				client, err := txn.NewProducer(w.ctx, w.cluster, txn.Config{ID: w.id()})
				if err == nil {
					defer client.Close(w.ctx)
					if err = w.transfer(client, "a", 1); err != nil {
						require.ErrorIs(w, err, semel.ErrAborted)
					}
				}
				require.Equal(w, 1, fault.Hits())
				w.wantOutcome(err, code, want)
				if client != nil {
					w.wantAftermath(client, want)
				}
			})
		})
	}
}

// wantAftermath checks the log against the first transaction's outcome, and that only fencing stops the next.
func (w *world) wantAftermath(client *txn.Producer, first outcome) {
	err := w.transfer(client, "b", 2)
	switch first {
	case fenced:
		require.ErrorIs(w, err, semel.ErrFenced)
		w.awaitNothingOpen()
		w.wantValues()
	case succeeded:
		require.NoError(w, err)
		w.wantValues("a", "b")
	default:
		require.NoError(w, err)
		w.wantValues("b")
	}
}
