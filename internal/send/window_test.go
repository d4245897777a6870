package send

import (
	"errors"
	"flag"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may choose another
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

// leader models how Kafka checks epochs and sequences.
type leader struct {
	maxRecords int32
	log        []string
	producers  map[int64]*remembered
}

type remembered struct {
	epoch   int16
	batches []span
}

type span struct {
	first, last int32
	offset      int64
}

type request struct {
	batch  *batch
	header protocol.BatchHeader
	values []string
}

func (l *leader) append(r request) (protocol.Error, int64) {
	h := r.header
	s := span{h.BaseSequence, int32((int64(h.BaseSequence) + int64(h.Count) - 1) % (math.MaxInt32 + 1)), int64(len(l.log))}
	known := l.producers[h.ProducerID]
	switch {
	case h.Count > l.maxRecords:
		return protocol.ErrMessageTooLarge, -1
	case known == nil: // a stranger may start anywhere
		known = &remembered{epoch: h.ProducerEpoch}
		l.producers[h.ProducerID] = known
	case h.ProducerEpoch < known.epoch:
		return protocol.ErrInvalidProducerEpoch, -1
	case h.ProducerEpoch > known.epoch:
		if s.first != 0 {
			return protocol.ErrOutOfOrderSequenceNumber, -1
		}
		*known = remembered{epoch: h.ProducerEpoch}
	default:
		if i := slices.IndexFunc(known.batches, func(b span) bool { return b.first == s.first && b.last == s.last }); i >= 0 {
			return 0, known.batches[i].offset
		}
		if last := known.batches[len(known.batches)-1].last; s.first != last+1 && (last != math.MaxInt32 || s.first != 0) {
			return protocol.ErrOutOfOrderSequenceNumber, -1
		}
	}
	known.batches = append(known.batches[max(0, len(known.batches)-4):], s)
	l.log = append(l.log, r.values...)
	return 0, s.offset
}

// model is a partition, its leader and the connection between them.
type model struct {
	*rig
	leader     leader
	connection []request
	strays     []request // of broken connections; they may still arrive
	deliveries []Delivery
	lastID     int64
}

func (m *model) sendSome(t *rapid.T) {
	for range rapid.IntRange(1, 6).Draw(t, "records") {
		m.deliveries = append(m.deliveries, m.send(semel.Message{Value: strconv.AppendInt(nil, int64(len(m.deliveries)), 10)}))
	}
	m.depart()
}

func (m *model) depart() {
	if m.identity.Load() == nil {
		m.lastID++
		m.identity.Store(&Identity{ID: m.lastID})
	}
	for b := m.take(); b != nil; b = m.take() {
		header, messages := decode(m.t, b.bytes)
		require.GreaterOrEqual(m.t, header.BaseSequence, int32(0))
		require.GreaterOrEqual(m.t, header.ProducerEpoch, int16(0))
		r := request{batch: b, header: header}
		for _, msg := range messages {
			r.values = append(r.values, string(msg.Value))
		}
		m.connection = append(m.connection, r)
	}
}

// serve answers the oldest request: truthfully, or with code, before or after the append.
func (m *model) serve(code protocol.Error, appended bool) {
	if len(m.connection) == 0 {
		m.depart()
		return
	}
	r, offset := m.connection[0], int64(-1)
	m.connection = m.connection[1:]
	if appended {
		var truth protocol.Error
		if truth, offset = m.leader.append(r); truth != 0 {
			code = truth
		}
	}
	m.answer(r.batch, code, offset)
}

func (m *model) disconnect(*rapid.T) {
	for _, r := range m.connection {
		m.part.landed(r.batch, &reply{answer: answer{lost: true}, err: cluster.Transient(errors.New("cut"))})
	}
	m.strays, m.connection = append(m.strays, m.connection...), nil
}

// strayArrives delivers one whose producer the leader knows. A stranger's could be stored
// out of order, which no client can prevent.
func (m *model) strayArrives(t *rapid.T) {
	if len(m.strays) > 0 {
		if r := rapid.SampledFrom(m.strays).Draw(t, "stray"); r.header.ProducerID == m.latestID() {
			_, _ = m.leader.append(r) // nobody is listening
		}
	}
}

func (m *model) latestID() (id int64) {
	for known := range m.leader.producers {
		id = max(id, known)
	}
	return id
}

func (m *model) actions(harsh bool) map[string]func(*rapid.T) {
	actions := map[string]func(*rapid.T){
		"send":            m.sendSome,
		"send more":       m.sendSome,
		"serve":           func(*rapid.T) { m.serve(0, true) },
		"serve another":   func(*rapid.T) { m.serve(0, true) },
		"refuse for now":  func(*rapid.T) { m.serve(protocol.ErrNotEnoughReplicas, false) },
		"lose leadership": func(t *rapid.T) { m.serve(protocol.ErrNotLeaderOrFollower, rapid.Bool().Draw(t, "appended")) },
		"disconnect":      m.disconnect,
		"stray arrives":   m.strayArrives,
		"another partition raises the epoch": func(*rapid.T) {
			if current := m.identity.Load(); current != nil {
				m.retire(current)
			}
		},
	}
	if harsh {
		actions["refuse for good"] = func(*rapid.T) { m.serve(protocol.ErrInvalidRecord, false) }
		actions["limit lowered"] = func(*rapid.T) { m.leader.maxRecords = 1 }
		actions["expire"] = func(*rapid.T) {
			if oldest := m.ledger.oldest(); oldest != nil {
				m.part.expire(oldest)
			}
		}
	}
	return actions
}

// Whatever happens to requests, the log has no duplicate and no reordering, and every
// outcome that is reported is true. If all faults are passing ones, every record is stored.
func TestA8_WindowAgainstAModelLeaderAcrossOverflows(t *testing.T) {
	client := offlineClient(t)
	for name, harsh := range map[string]bool{"passing faults": false, "lasting faults": true} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			for range 10 {
				m := &model{rig: newRig(t, client, Config{}, Options{}), lastID: 1}
				m.leader = leader{maxRecords: rapid.Int32Range(2, 30).Draw(t, "limit"), producers: map[int64]*remembered{}}
				first := &Identity{ID: 1, Epoch: rapid.SampledFrom([]int16{0, math.MaxInt16 - 2, math.MaxInt16}).Draw(t, "epoch")}
				m.identity.Store(first)
				m.part.identity, m.part.window.next = first, math.MaxInt32-rapid.Int32Range(0, 20).Draw(t, "before the wrap")
				t.Repeat(m.actions(harsh))
				for steps := 0; m.ledger.oldest() != nil || len(m.connection) > 0; steps++ {
					require.Less(t, steps, 10_000, "no progress")
					m.serve(0, true)
				}
				m.judge(t, harsh)
			}
		}))
	}
}

func (m *model) judge(t *rapid.T, mayFail bool) {
	offsets, last := map[int]int64{}, -1
	for offset, value := range m.leader.log {
		n, _ := strconv.Atoi(value)
		require.Greater(t, n, last, "duplicate or reordering in %v", m.leader.log)
		offsets[n], last = int64(offset), n
	}
	for n, d := range m.deliveries {
		receipt, err := d.Wait(t.Context())
		offset, stored := offsets[n]
		switch {
		case err == nil || !mayFail:
			require.NoError(t, err)
			require.True(t, stored, "record %d is lost", n)
			require.Equal(t, offset, receipt.Offset)
		case !errors.Is(err, semel.ErrUnknownOutcome):
			require.False(t, stored, "record %d is stored, despite: %v", n, err)
		}
	}
	require.Zero(t, m.Stats().BufferedBytes)
}
