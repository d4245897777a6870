package kerberos

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func file(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// site's KDC is never asked.
func site(t *testing.T) Config {
	return Config{File: file(t, []byte("[libdefaults]\ndefault_realm = TEST\n[realms]\nTEST = {\nkdc = kdc.invalid\n}\n"))}
}

func TestADamagedKeytabIsRefusedWithoutQuotingItsKeys(t *testing.T) {
	keys := keytab.New()
	for version := range uint8(2) {
		require.NoError(t, keys.AddEntry("app", "TEST", "hunter2", time.Now(), version, etypeID.AES256_CTS_HMAC_SHA1_96))
	}
	data, err := keys.Marshal()
	require.NoError(t, err)
	config := site(t)

	_, err = Keytab("app", file(t, data), config)
	require.NoError(t, err)
	_, err = Keytab("other", file(t, data), config)
	require.ErrorContains(t, err, `no key for "other@TEST"`)
	_, err = Keytab("app", file(t, data[:len(data)-9]), config)
	require.ErrorIs(t, err, errDamaged)
	assert.NotContains(t, err.Error(), string(keys.Entries[0].Key.KeyValue))
}

func TestBadSettingsAreRefusedAtOnce(t *testing.T) {
	config := site(t)
	for _, damaged := range [][]byte{nil, {5}, {5, 4, 0, 12, 0}, []byte("not a cache")} {
		_, err := Cache(file(t, damaged), config)
		assert.ErrorContains(t, err, "credential cache")
	}
	_, err := Cache("KEYRING:persistent:0", config)
	assert.ErrorContains(t, err, "must be a file")
	_, err = Password("app", "", config)
	assert.ErrorContains(t, err, "password is empty")
	_, err = Password("", "hunter2", config)
	assert.ErrorContains(t, err, "username")
	_, err = Password("app", "hunter2", Config{File: filepath.Join(t.TempDir(), "missing.conf")})
	assert.ErrorContains(t, err, "missing.conf")
}

func TestNoVerbPrintsThePassword(t *testing.T) {
	sasl, err := Password("app", "hunter2", site(t))
	require.NoError(t, err)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%d"} {
		assert.NotContains(t, fmt.Sprintf(verb, sasl), "hunter2")
	}
}

func TestOnlyABrokerThatHasTheKeyIsAnswered(t *testing.T) {
	key := func(b byte) types.EncryptionKey {
		return types.EncryptionKey{KeyType: etypeID.AES256_CTS_HMAC_SHA1_96, KeyValue: bytes.Repeat([]byte{b}, 32)}
	}
	answer := func(signer types.EncryptionKey, layers byte) error {
		offer := gssapi.WrapToken{Flags: 1, EC: 12, Payload: []byte{layers, 1, 0, 0}}
		require.NoError(t, offer.SetCheckSum(signer, keyusage.GSSAPI_ACCEPTOR_SEAL))
		challenge, err := offer.Marshal()
		require.NoError(t, err)
		_, err = ticket{key: key(1)}.chooseNoLayer(challenge)
		return err
	}
	assert.NoError(t, answer(key(1), 1))
	assert.ErrorContains(t, answer(key(2), 1), "did not prove")
	assert.ErrorContains(t, answer(key(1), 4), "security layer")
	_, err := ticket{key: key(1)}.chooseNoLayer(nil)
	assert.ErrorContains(t, err, "not an RFC 4121 token")
}
