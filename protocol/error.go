package protocol

import "fmt"

// An Error is a broker's error code; 0 is none. It works with [errors.Is] and [errors.As].
type Error int16

// Err returns e as an error, or nil if it is 0.
func (e Error) Err() error {
	if e == 0 {
		return nil
	}
	return e
}

// Error returns Kafka's name for the code, and what it means.
func (e Error) Error() string { return e.Name() + ": " + e.info().meaning }

// Name returns Kafka's name for the code, such as "MESSAGE_TOO_LARGE".
func (e Error) Name() string { return e.info().name }

// Retriable reports whether Kafka classes the cause as passing. It says nothing of whether the request took effect.
func (e Error) Retriable() bool { return e.info().retriable }

type errorInfo struct {
	name      string
	retriable bool
	meaning   string
}

func (e Error) info() errorInfo {
	if info, known := errorInfos[e]; known {
		return info
	}
	return errorInfo{name: fmt.Sprintf("ERROR_CODE_%d", int16(e)), meaning: "this code is newer than semel"}
}
