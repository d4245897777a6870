package main

import (
	"bufio"
	"fmt"
	"unicode/utf8"

	"github.com/semel/semel/admin"
)

// A printer writes one line for each record.
type printer struct {
	out       *bufio.Writer
	json, raw bool
	separator string
	left      uint64 // how many more to print
}

// print writes a record, or with a Status an entry of the log.
func (p *printer) print(e admin.Entry) error {
	p.left--
	if p.json {
		return writeJSON(p.out, newJSONRecord(e))
	}
	line := p.text(e.Value)
	if p.separator != "" {
		line = p.text(e.Key) + p.separator + line
	}
	if e.Status != "" {
		line = fmt.Sprintf("%s-%d@%d\t%-13s\tproducer=%d\t%s", printable(e.Topic), e.Partition, e.Offset, e.Status, e.ProducerID, line)
	}
	_, err := fmt.Fprintln(p.out, line)
	return err
}

func (p *printer) text(b []byte) string {
	if p.raw {
		return string(b)
	}
	return printable(string(b))
}

type jsonRecord struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	TimeMs    int64  `json:"timeMs"`
	keyValue
	Headers    []keyValue   `json:"headers,omitempty"`
	Status     admin.Status `json:"status,omitempty"`
	ProducerID *int64       `json:"producerId,omitempty"`
}

// In a keyValue, bytes that are not UTF-8 are in base64 under another name, since JSON would corrupt them.
type keyValue struct {
	Key         *string `json:"key"`
	KeyBase64   []byte  `json:"keyBase64,omitempty"`
	Value       *string `json:"value"`
	ValueBase64 []byte  `json:"valueBase64,omitempty"`
}

func newKeyValue(key, value []byte) (kv keyValue) {
	kv.Key, kv.KeyBase64 = textOrBinary(key)
	kv.Value, kv.ValueBase64 = textOrBinary(value)
	return kv
}

func textOrBinary(b []byte) (*string, []byte) {
	if b == nil || !utf8.Valid(b) {
		return nil, b
	}
	return new(string(b)), nil
}

func newJSONRecord(e admin.Entry) jsonRecord {
	r := jsonRecord{Topic: e.Topic, Partition: e.Partition, Offset: e.Offset, TimeMs: e.Time.UnixMilli(), keyValue: newKeyValue(e.Key, e.Value), Status: e.Status}
	for _, h := range e.Headers {
		r.Headers = append(r.Headers, newKeyValue([]byte(h.Key), h.Value))
	}
	if e.Status != "" {
		r.ProducerID = &e.ProducerID
	}
	return r
}
