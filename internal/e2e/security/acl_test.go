package security_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

// need is one ACL.
type need struct{ resource, name, operation string }

func (n need) String() string {
	return fmt.Sprintf("%s on %s %q", n.operation, n.resource, n.name)
}

var documentedNeed = regexp.MustCompile("(\\w+) on (topic|group|transactional ID) `([^`]+)`")

// needs reads a role's ACLs from the manual, so that the manual is what is tested.
func (j job) needs(t *testing.T, r role) (needs []need) {
	_, row, found := strings.Cut(string(must(os.ReadFile("../../../docs/security.md"))), "\n| "+r.name+" |")
	require.True(t, found, "docs/security.md lacks the role %q", r.name)
	row, _, _ = strings.Cut(row, "\n")
	names := map[string]string{
		"input": j.input, "output": j.output, "dead-letters": j.rejects, "changelog": j.changelog(), "Group": j.group, "ID": j.txn,
	}
	for _, m := range documentedNeed.FindAllStringSubmatch(row, -1) {
		needs = append(needs, need{m[2], names[m[3]], m[1]})
	}
	require.NotEmpty(t, needs)
	return needs
}

func (j job) allow(t *testing.T, principal string, needs ...need) {
	for _, n := range needs {
		acl := kadm.NewACLs().Allow(principal).Operations(must(kmsg.ParseACLOperation(n.operation))).ResourcePatternType(kadm.ACLPatternLiteral)
		map[string]func(...string) *kadm.ACLBuilder{"topic": acl.Topics, "group": acl.Groups, "transactional ID": acl.TransactionalIDs}[n.resource](n.name)
		results, err := j.kafka.Admin().CreateACLs(t.Context(), acl)
		require.NoError(t, err)
		require.NoError(t, results[0].Err)
	}
	j.kafka.Topic(t, 1) // metadata is applied in order, so a broker that has the topic has the ACLs
}

// as returns the way in for a new principal that has exactly these ACLs.
func (j job) as(t *testing.T, needs ...need) semel.Cluster {
	j.allow(t, "User:"+j.txn, needs...)
	return reach(t, saslTLS, trusting(), bearer(j.txn, valid))
}

func TestTheDocumentedACLsAreEnough(t *testing.T) {
	for _, r := range roles {
		j := newJob(t)
		r.succeeds(t, j, j.as(t, j.needs(t, r)...))
	}
}

func TestEachDocumentedACLIsNeededAndItsLackIsNamed(t *testing.T) {
	for _, r := range roles {
		for i := range (job{}).needs(t, r) {
			t.Run(fmt.Sprint(r.name, " ", i), func(t *testing.T) {
				t.Parallel()
				j := newJob(t)
				needs := j.needs(t, r)
				lacking := needs[i]
				needs[i].operation = "Describe" // without even that, the denial is of Describe
				ctx := patient(t)
				err := r.run(j, ctx, j.as(t, append(needs, need{"topic", "unrelated", "Write"})...))
				require.NoError(t, ctx.Err(), "without %v: %v", lacking, err)
				if lacking.operation == "Create" {
					require.ErrorIs(t, err, protocol.ErrTopicAuthorizationFailed)
					require.ErrorContains(t, err, fmt.Sprintf("creating topic %q", lacking.name))
				} else {
					require.ErrorContains(t, err, "needs an ACL that allows "+lacking.String())
				}
				assert.False(t, semel.Retriable(err))
				assert.NotErrorIs(t, err, semel.ErrUnknownOutcome)
				noSecret(t, err.Error())
				j.nothingIsOpen(t)
			})
		}
	}
}

func TestAPrincipalWithoutACLsIsToldWhatItLacks(t *testing.T) {
	j := newJob(t)
	for _, r := range roles {
		assert.Regexp(t, "needs an ACL that allows (Describe|Read|Write) on ", r.run(j, patient(t), j.as(t)), r.name)
	}
}

func (j job) nothingIsOpen(t *testing.T) {
	listed, err := j.kafka.Admin().ListTransactions(t.Context(), nil, []string{"Ongoing"})
	require.NoError(t, err)
	assert.NotContains(t, listed.TransactionalIDs(), j.txn)
}

// The denial comes after a record has been written. The producer is still open, so only the
// failed transaction itself can have released the topic's readers.
func TestADeniedTransactionLeavesNothingOpen(t *testing.T) {
	j, ctx := newJob(t), patient(t)
	p, err := txn.NewProducer(ctx, j.as(t,
		need{"transactional ID", j.txn, "Write"}, need{"topic", j.output, "Write"},
		need{"topic", j.rejects, "Describe"}, need{"group", j.group, "Describe"}, need{"topic", j.input, "Read"},
	), txn.Config{ID: j.txn})
	require.NoError(t, err)
	defer p.Close(ctx)

	for lacking, forbidden := range map[need]func(*txn.Tx){
		{"topic", j.rejects, "Write"}: func(tx *txn.Tx) { _, _ = tx.Send(ctx, semel.Message{Topic: j.rejects}) },
		{"group", j.group, "Read"}: func(tx *txn.Tx) {
			_ = tx.SendGroupOffsets(ctx, semel.Offsets{{Topic: j.input}: {Offset: 1}}, semel.GroupMetadata{Group: j.group})
		},
	} {
		err := p.Do(ctx, func(tx *txn.Tx) error {
			d, err := tx.Send(ctx, semel.Message{Topic: j.output, Value: []byte("denied")})
			require.NoError(t, err)
			_, err = d.Wait(ctx)
			require.NoError(t, err)
			forbidden(tx)
			return nil
		})
		assert.ErrorIs(t, err, semel.ErrAborted)
		assert.ErrorContains(t, err, lacking.String())
		assert.True(t, errors.Is(err, protocol.ErrTopicAuthorizationFailed) || errors.Is(err, protocol.ErrGroupAuthorizationFailed))
		j.nothingIsOpen(t)
	}
	require.NoError(t, p.Do(ctx, func(tx *txn.Tx) error {
		_, err := tx.Send(ctx, j.good())
		return err
	}))
	assert.Equal(t, []string{"good"}, kafka.Values(j.kafka.Read(t, j.output, kafka.Committed)))
}
