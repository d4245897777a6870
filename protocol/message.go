package protocol

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"time"
)

// A Request is a message that a [Writer] can frame.
type Request interface {
	Key() APIKey
	Encode(w *Writer, version int16)
}

// A Response is the body of a broker's reply.
type Response interface {
	Decode(src []byte, version int16) error
	Throttle() time.Duration
}

// RequestFor is a request that is answered by an R.
type RequestFor[R Response] interface {
	Request
	NewResponse() R
}

// An APIKey names a kind of request.
type APIKey int16

type api struct {
	name               string
	min, max, flexible int16
}

func (k APIKey) api() api {
	if k < 0 || int(k) >= len(apis) || apis[k].name == "" {
		return api{name: fmt.Sprintf("APIKey(%d)", int16(k)), max: -1}
	}
	return apis[k]
}

// String returns Kafka's name for the request.
func (k APIKey) String() string { return k.api().name }

// Versions returns the range of versions that semel speaks: 0 to -1 for a request that it does not send.
func (k APIKey) Versions() (lowest, highest int16) {
	a := k.api()
	return a.min, a.max
}

// Flexible reports whether the version has compact lengths and tagged fields.
func (k APIKey) Flexible(version int16) bool { return version >= k.api().flexible }

func (k APIKey) check(version int16) error {
	if a := k.api(); version < a.min || version > a.max {
		return fmt.Errorf("semel does not speak version %d of %s", version, a.name)
	}
	return nil
}

// A UUID identifies a topic. The zero UUID means none.
type UUID [16]byte

// String returns the form that Kafka's tools print.
func (u UUID) String() string { return base64.RawURLEncoding.EncodeToString(u[:]) }

// ResponseBody returns the body of a response frame, given all that follows the frame's size.
func ResponseBody(frame []byte, key APIKey, version int16) ([]byte, error) {
	// The header of ApiVersions never has tags, as it is read before versions are agreed.
	r := newReader(frame, key.Flexible(version) && key != APIVersions)
	r.int32() // the correlation ID
	r.skipTags()
	if r.err != nil {
		return nil, fmt.Errorf("header of %s response: %w", key, r.err)
	}
	return r.src, nil
}

func decodeResponse(key APIKey, src []byte, version int16, decode func(*reader, int16)) error {
	if err := key.check(version); err != nil {
		return err
	}
	r := newReader(src, key.Flexible(version))
	decode(r, version)
	if r.err != nil {
		return fmt.Errorf("%s response, version %d: %w", key, version, r.err)
	}
	return nil
}

// apiVersionsFormat returns the version that a reply is in: a broker refuses a version in version 0.
func apiVersionsFormat(src []byte, asked int16) int16 {
	if len(src) >= 2 && Error(binary.BigEndian.Uint16(src)) == ErrUnsupportedVersion {
		return 0
	}
	return asked
}

func encodeEmbedded(version int16, encode func(*Writer, int16)) []byte {
	var w Writer
	w.int16(version)
	encode(&w, version)
	return w.buf
}

func decodeEmbedded(name string, src []byte, newest int16, decode func(*reader, int16)) (int16, error) {
	r := newReader(src, false)
	version := min(r.int16(), newest)
	if version < 0 {
		r.fail("the version is negative")
	}
	decode(r, version)
	if r.err != nil {
		return version, fmt.Errorf("%s: %w", name, r.err)
	}
	return version, nil
}
