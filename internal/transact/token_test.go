package transact

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Users store tokens across upgrades, so this text must always mean the same.
const goldenToken = "semel1.eyJpZCI6InNpbmstMCIsInByb3RvY29sIjoidjIiLCJwcm9kdWNlciI6OTAwNzE5OTI1NDc0MDk5MywiZXBvY2giOjEyLCJ0b3BpYyI6Im91dCIsInBhcnRpdGlvbiI6Mywib2Zmc2V0Ijo0Mn0.0882681b"

func TestGoldenToken(t *testing.T) {
	want := token{ID: "sink-0", Protocol: "v2", ProducerID: 1<<53 + 1, Epoch: 12, Topic: "out", Partition: 3, Offset: 42}
	require.Equal(t, goldenToken, want.String())
	for _, text := range []string{goldenToken, "\ufeff " + goldenToken + "\r\n"} {
		got, err := parseToken(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	require.NoError(t, CheckToken(goldenToken, "sink-0"))
	require.ErrorContains(t, CheckToken(goldenToken, "sink-1"), `belongs to the ID "sink-0"`)
}

// A damaged token could name another transaction.
func TestEveryCutAndFlippedBitOfATokenIsRefused(t *testing.T) {
	for i := range len(goldenToken) {
		_, err := parseToken(goldenToken[:i])
		require.Error(t, err, "cut at %d", i)
		for bit := range 8 {
			damaged := []byte(goldenToken)
			damaged[i] ^= 1 << bit
			_, err := parseToken(string(damaged))
			require.Error(t, err, "%q", damaged)
		}
	}
}

// sealed gives any content a valid frame.
func sealed(content string) string {
	payload := base64.RawURLEncoding.EncodeToString([]byte(content))
	return tokenVersion + "." + payload + "." + checksum(payload)
}

func TestUnusableTokenIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"hello":                     "not a token",
		"semel2.e30.00000000":       `"semel2", is unknown`,
		goldenToken + ".more":       "damaged",
		sealed(`{"protocol":"v3"}`): `"v3", is unknown`,
		sealed(`{"epoch":40000}`):   "epoch",
	} {
		err := CheckToken(text, "sink-0")
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "txn.Config.Recover")
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(goldenToken)
	f.Add(`{"id":"<é>","protocol":"empty"}`)
	f.Add(`{"id":"a","protocol":"classic","producer":1,"epoch":2,"topic":"t","offset":-1}`)
	f.Fuzz(func(t *testing.T, input string) {
		for _, text := range []string{input, sealed(input)} {
			if parsed, err := parseToken(text); err == nil {
				again, err := parseToken(parsed.String())
				require.NoError(t, err)
				require.Equal(t, parsed, again)
			}
		}
	})
}
