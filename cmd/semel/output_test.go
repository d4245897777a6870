package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/semel/semel"
	"github.com/semel/semel/admin"
)

func harmless(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) })
}

func TestPrintableKeepsTextAndEscapesTheRest(t *testing.T) {
	assert.Equal(t, `{"näme":"a\"b"} 支付`, printable(`{"näme":"a\"b"} 支付`))
	assert.Equal(t, `\x1b[2J\n\t\u009b\x9b\u202eend`, printable("\x1b[2J\n\t\u009b\x9b\u202eend"))
}

func TestNoBytesReachATerminalAsCommands(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })).Draw(t, "value")
		assert.True(t, harmless(printable(string(value))))

		var line bytes.Buffer
		assert.NoError(t, writeJSON(&line, newJSONRecord(admin.Entry{Record: semel.Record{Value: value}})))
		assert.True(t, harmless(strings.TrimSuffix(line.String(), "\n")))
		var got struct {
			Value       string
			ValueBase64 []byte
		}
		assert.NoError(t, json.Unmarshal(line.Bytes(), &got))
		assert.Equal(t, string(value), got.Value+string(got.ValueBase64))
	})
}
