package process

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/semel/semel"
)

type rejection struct{ reason error }

func (r rejection) Error() string { return "rejected: " + r.reason.Error() }
func (r rejection) Unwrap() error { return r.reason }

// Reject is txn.Reject.
func Reject(reason error) error {
	if reason == nil {
		reason = errors.New("no reason given")
	}
	return rejection{reason}
}

// Rejected reports whether err comes from Reject.
func Rejected(err error) bool {
	_, ok := errors.AsType[rejection](err)
	return ok
}

// The headers that a dead letter gets after its own.
const (
	HeaderTopic     = "semel.topic"
	HeaderPartition = "semel.partition"
	HeaderOffset    = "semel.offset"
	HeaderGroup     = "semel.group"
	HeaderReason    = "semel.reason"
)

// maxReasonBytes keeps an error that quotes its record from making the dead letter too large.
const maxReasonBytes = 1024

func deadLetter(config *Config, record *semel.Record, r rejection) semel.Message {
	reason := r.reason.Error()
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "?")
	msg := semel.Message{Topic: config.DeadLetterTopic, Key: record.Key, Value: record.Value}
	if !record.Time.Before(time.UnixMilli(0)) {
		msg.Time = record.Time
	}
	msg.Headers = slices.Concat(record.Headers, []semel.Header{
		{Key: HeaderTopic, Value: []byte(record.Topic)},
		{Key: HeaderPartition, Value: strconv.AppendInt(nil, int64(record.Partition), 10)},
		{Key: HeaderOffset, Value: strconv.AppendInt(nil, record.Offset, 10)},
		{Key: HeaderGroup, Value: []byte(config.Group)},
		{Key: HeaderReason, Value: []byte(reason)},
	})
	return msg
}
