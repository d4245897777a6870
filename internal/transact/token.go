package transact

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
)

// token is what it takes to commit a prepared transaction from another process, or to
// learn what became of it. Users store its text, so the format never changes within a version:
//
//	semel1.<JSON, in unpadded URL-safe base64>.<CRC-32 (IEEE) of that base64 text, as 8 hex digits>
type token struct {
	ID         string `json:"id"`
	Protocol   string `json:"protocol"` // "classic", "v2", or "empty" if nothing was sent
	ProducerID int64  `json:"producer"`
	Epoch      int16  `json:"epoch"`
	// One of its records, if it has any.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition,omitempty"`
	Offset    int64  `json:"offset,omitempty"`
}

const (
	tokenVersion  = "semel1"
	emptyProtocol = "empty"
)

func checksum(payload string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(payload))) }

func (t token) String() string {
	data, _ := json.Marshal(t) // strings and numbers cannot fail
	payload := base64.RawURLEncoding.EncodeToString(data)
	return tokenVersion + "." + payload + "." + checksum(payload)
}

// parseToken allows for what a text editor adds around it.
func parseToken(text string) (token, error) {
	var t token
	fields := strings.SplitN(strings.Trim(text, "\ufeff \t\r\n"), ".", 4)
	switch {
	case !strings.HasPrefix(fields[0], "semel"):
		return t, errors.New("it is not a token from Prepare")
	case fields[0] != tokenVersion:
		return t, fmt.Errorf("its format, %.20q, is unknown to this release of semel", fields[0])
	case len(fields) != 3 || checksum(fields[1]) != fields[2]:
		return t, errors.New("it is cut short or damaged")
	}
	data, err := base64.RawURLEncoding.DecodeString(fields[1])
	if err == nil {
		err = json.Unmarshal(data, &t)
	}
	if err == nil && t.Protocol != emptyProtocol && t.Protocol != protocolName(true) && t.Protocol != protocolName(false) {
		err = fmt.Errorf("its protocol, %.20q, is unknown", t.Protocol)
	}
	return t, err
}
