package process

import (
	"sync"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/protocol"
)

// stage is routed and encoded records that no transaction has yet committed.
type stage struct {
	bodies  []byte
	records []send.Routed
	origins []span // parallel to records
}

// stagedOverhead is about what a record takes besides its body.
const stagedOverhead = 48

var stagePool = sync.Pool{New: func() any { return new(stage) }} //nolint:forbidigo // sync.Pool's signature

func newStage() *stage { return stagePool.Get().(*stage) }

func (s *stage) add(to *send.Partition, timestamp int64, origin span, key, value []byte, headers []semel.Header) {
	s.bodies = protocol.AppendRecordBody(s.bodies, key, value, headers)
	s.records = append(s.records, send.Routed{To: to, Timestamp: timestamp, End: len(s.bodies)})
	s.origins = append(s.origins, origin)
}

// start returns where the body of record i begins.
func (s *stage) start(i int) int {
	if i == 0 {
		return 0
	}
	return s.records[i-1].End
}

func (s *stage) truncate(records int) {
	s.bodies, s.records, s.origins = s.bodies[:s.start(records)], s.records[:records], s.origins[:records]
}

// splitOff moves the records from index on to a new stage, and returns that, or nil if there are none.
func (s *stage) splitOff(index int) *stage {
	if index == len(s.records) {
		return nil
	}
	rest, from := newStage(), s.start(index)
	rest.bodies, rest.origins = append(rest.bodies, s.bodies[from:]...), append(rest.origins, s.origins[index:]...)
	for _, record := range s.records[index:] {
		record.End -= from
		rest.records = append(rest.records, record)
	}
	s.truncate(index)
	return rest
}

// free recycles the stage, unless it is far larger than its last job: many tasks could each end up with such a one.
func (s *stage) free() {
	if s != nil && cap(s.bodies) <= 16*len(s.bodies)+64<<10 {
		s.truncate(0)
		stagePool.Put(s)
	}
}
