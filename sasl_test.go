package semel

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xdg-go/scram"
)

func begin(t *testing.T, sasl SASL) SASLStep {
	step, err := sasl.Start(t.Context(), "broker")
	require.NoError(t, err)
	return step
}

func answer(t *testing.T, step SASLStep, challenge string) string {
	response, _, err := step([]byte(challenge))
	require.NoError(t, err)
	return string(response)
}

// The exchange of RFC 7677, section 3.
const (
	rfcNonce       = "rOprNGfwEbeRWgbNEkqO"
	rfcBothNonces  = "r=" + rfcNonce + "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	rfcSalted      = rfcBothNonces + ",s=W22ZaJ0SNY7soEsUEjb6gQ=="
	rfcServerFirst = rfcSalted + ",i=4096"
	rfcServerFinal = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
)

func rfcClient(t *testing.T, password string) SASLStep {
	step := begin(t, newScram("SCRAM-SHA-256", scram.SHA256, "user", password, func() string { return rfcNonce }))
	require.Equal(t, "n,,n=user,r="+rfcNonce, answer(t, step, ""))
	return step
}

// A strict server refuses any deviation, such as a nonce that is repeated in the last message.
func TestF5_ScramMatchesTheRFC(t *testing.T) {
	step := rfcClient(t, "pencil")
	assert.Equal(t, "c=biws,"+rfcBothNonces+",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=", answer(t, step, rfcServerFirst))
	response, done, err := step([]byte(rfcServerFinal))
	require.NoError(t, err)
	assert.True(t, done)
	assert.Nil(t, response)
}

func TestScramRefusesAFalseOrUnreasonableBroker(t *testing.T) {
	for challenge, says := range map[string]string{
		"r=another,s=c2FsdA==,i=4096": "nonce",
		rfcSalted + ",i=1":            "too few iterations",
		rfcSalted + ",i=2000000000":   "a million iterations",
		rfcSalted + ",i=+2000000000":  "a million iterations",
	} {
		_, _, err := rfcClient(t, "pencil")([]byte(challenge))
		assert.ErrorContains(t, err, says)
	}
	step := rfcClient(t, "not the password that the broker has")
	answer(t, step, rfcServerFirst)
	_, _, err := step([]byte(rfcServerFinal))
	assert.ErrorContains(t, err, "server validation failed")
}

// SASLprep would turn both of these into "IX", but Kafka hashes the bytes as they are.
func TestScramLeavesThePasswordAsItIs(t *testing.T) {
	proof := func(password string) string { return answer(t, rfcClient(t, password), rfcServerFirst) }
	assert.NotEqual(t, proof("IX"), proof("I\u00adX"))
	assert.NotEqual(t, proof("IX"), proof("\u2168"))
}

func TestScramEscapesTheUserAndNeverRepeatsANonce(t *testing.T) {
	sasl := ScramSHA512("a,r=b", "pencil")
	first := answer(t, begin(t, sasl), "")
	assert.Regexp(t, `^n,,n=a=2Cr=3Db,r=[^,]{20,}$`, first)
	assert.NotEqual(t, first, answer(t, begin(t, sasl), ""))
}

func fixed(token string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return token, nil }
}

func TestPlainAndOAuthMessages(t *testing.T) {
	assert.Equal(t, "\x00tim\x00tanstaaf", answer(t, begin(t, Plain("tim", "tanstaaf")), ""))

	step := begin(t, OAuthBearer(fixed("a.b.c\n"), OAuthExtension{"pool", "p 1"}))
	assert.Equal(t, "n,,\x01auth=Bearer a.b.c\x01pool=p 1\x01\x01", answer(t, step, ""))
	_, _, err := step([]byte(`{"status":"invalid_token"}`))
	assert.ErrorContains(t, err, "invalid_token")

	down := errors.New("the identity provider is down")
	_, err = OAuthBearer(func(context.Context) (string, error) { return "", down }).Start(t.Context(), "broker")
	assert.ErrorIs(t, err, down)
}

func TestCredentialsCannotForgeAFieldAndAreNotQuoted(t *testing.T) {
	for i, sasl := range []SASL{
		Plain("admin\x00tim", "hunter2"), Plain("tim", "hunter2\x00"), Plain("", "hunter2"),
		OAuthBearer(nil), OAuthBearer(fixed("")), OAuthBearer(fixed("hunter2\x01pool=other")),
		OAuthBearer(fixed("a"), OAuthExtension{"auth", "hunter2"}),
		OAuthBearer(fixed("a"), OAuthExtension{"a=b", "hunter2"}),
		OAuthBearer(fixed("a"), OAuthExtension{"pool", "hunter2\x01auth=x"}),
	} {
		response, _, err := begin(t, sasl)(nil)
		require.Error(t, err, i)
		assert.Nil(t, response)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestNoVerbPrintsASecret(t *testing.T) {
	for _, sasl := range []SASL{
		Plain("tim", "hunter2"), ScramSHA256("tim", "hunter2"), ScramSHA512("tim", "hunter2"),
		OAuthBearer(fixed("hunter2"), OAuthExtension{"key", "hunter2"}),
	} {
		hidden := struct{ cluster Cluster }{Cluster{SASL: sasl}} // fmt calls no String method in here
		for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
			assert.NotContains(t, fmt.Sprintf(verb+verb, &hidden.cluster, hidden), "hunter2")
		}
	}
}
