package faultnet

import (
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Exchange sends req, at exactly its version, on an idle connection and reads the reply.
func Exchange(conn net.Conn, req kmsg.Request) (kmsg.Response, error) {
	if _, err := conn.Write(new(kmsg.RequestFormatter).AppendRequest(make([]byte, 0, 256), req, 0)); err != nil {
		return nil, err
	}
	frame, err := readFrame(conn, func() {})
	if err != nil {
		return nil, err
	}
	resp := parseResponse(req, frame)
	if resp == nil {
		return nil, fmt.Errorf("unreadable reply to %s", kmsg.NameForKey(req.Key()))
	}
	return resp, nil
}
