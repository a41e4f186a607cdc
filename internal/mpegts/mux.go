package mpegts

import (
	"evenflow/internal/ring"
	"evenflow/pacer"
)

const (
	// maxPCRInterval is the limit that many receivers and probes still apply.
	maxPCRInterval = 40 * Millisecond
	// maxEarly is how long before its source time a packet may go. More would overfill a decoder.
	maxEarly = Second
	// lateTolerance is how far a frame may miss its source time and still count as on it.
	lateTolerance = Millisecond
)

// mux fills the output's slots, each with the oldest packet, a PCR or a null.
//
// The oldest packet goes only once some queued packet would otherwise miss its
// date. So packets keep their place in time where the rate leaves room, and a
// peak is sent early instead of late.
type mux struct {
	*timeline
	stats *Stats

	position Ticks // the date of the next slot
	slot     Ticks // a slot's length, rounded down
	fraction int64 // what that leaves over, in 1/rate of a tick
	carry    int64
	rate     int64

	// A packet's slack is its date less the work before it. tightest holds the
	// packets with less slack than any after them, so its front has the least.
	tightest ring.Queue[slack]
	admitted int // how many of the dated packets it accounts for
	work     Ticks
	cost     Ticks // a slot, plus its share of the slots that PCRs take
	costFor  int   // the number of clocks that cost allows for

	clocks   []*track
	stalest  *track
	pcrDue   Ticks
	inserted int // PCRs in a row
}

type slack struct {
	slack Ticks
	work  Ticks
}

func newMux(t *timeline, stats *Stats, rate pacer.Bitrate) mux {
	m := mux{
		timeline: t, stats: stats,
		clocks: make([]*track, 0, maxClocks), pcrDue: needAll,
	}
	m.setRate(rate)
	return m
}

// setRate starts to plan the dated packets anew, for slots of another length.
func (m *mux) setRate(rate pacer.Bitrate) {
	const slotTicks = packetBits * int64(Second)
	m.slot, m.fraction, m.rate, m.carry = Ticks(slotTicks/int64(rate)), slotTicks%int64(rate), int64(rate), 0
	m.allowFor(max(len(m.clocks), 1))
	m.forgetPlan()
	m.admitDated(admitsPerDatagram)
	if len(m.clocks) > 0 {
		m.pcrDue = m.stalest.output.lastPCR + m.pcrPeriod(len(m.clocks))
	}
}

// pcrPeriod is how long after a PCR the next is due. It leaves time for every
// clock's turn, and a millisecond for a clock that runs fast or a slot put off.
func (m *mux) pcrPeriod(clocks int) Ticks {
	return maxPCRInterval - Millisecond - Ticks(clocks)*(m.slot+1)
}

func (m *mux) allowFor(clocks int) {
	n := Ticks(clocks)
	slots := max((m.pcrPeriod(clocks)+m.slot)/(m.slot+1), n+1) // in a period
	m.cost, m.costFor = ((m.slot+1)*slots+slots-n-1)/(slots-n), clocks
}

func (m *mux) forgetPlan() {
	m.tightest.Truncate(0)
	m.admitted = 0
}

// admitDated takes up to limit more of the dated packets into account.
func (m *mux) admitDated(limit int) {
	for ; limit > 0 && m.admitted < m.dated; limit-- {
		m.admit(m.queue.At(m.admitted))
		m.admitted++
	}
}

func (m *mux) admit(e *entry) {
	if clocks := max(len(m.clocks), 1); clocks != m.costFor {
		m.allowFor(clocks)
	}
	e.work = m.work
	m.work += m.cost
	s := slack{e.date - e.work, e.work}
	n := m.tightest.Len()
	for n > 0 && m.tightest.At(n-1).slack >= s.slack {
		n--
	}
	m.tightest.Truncate(n)
	*m.tightest.Push() = s
}

// sendBy returns the position at which the oldest packet has to go.
func (m *mux) sendBy(head *entry) Ticks {
	latest := m.tightest.At(0).slack + head.work - Ticks(m.costFor+1)*(m.slot+1)
	return max(latest, head.date-maxEarly+Millisecond)
}

// fill fills the next slot, and returns the queued packet that it used, if any.
// That is valid until the next push.
func (m *mux) fill(p *Packet) (sent *entry) {
	head := m.head()
	if head != nil && m.position < m.sendBy(head) {
		head = nil
	}
	switch {
	case m.position >= m.pcrDue && !m.yieldsTo(head):
		out := &m.stalest.output
		*p = pcrPacket(m.stalest.pid, out.counter, out.pcrAt(m.position))
		m.notePCR(m.stalest)
		m.inserted++
		m.stats.InsertedPCRs++
		head = nil
	case head != nil:
		m.send(head, p)
		m.inserted = 0
	default:
		*p = nullPacket
		m.inserted = 0
		m.stats.InsertedNulls++
	}
	m.position += m.slot
	if m.carry += m.fraction; m.carry >= m.rate {
		m.carry -= m.rate
		m.position++
	}
	return head
}

// yieldsTo reports whether a PCR that is due should give its slot to a packet:
// one that brings that PCR itself, a duplicate that must follow its original,
// or any at all if the rate is so low that PCRs would take every slot.
func (m *mux) yieldsTo(head *entry) bool {
	if head == nil {
		return false
	}
	p := &head.packet
	duplicate := p.HasPayload() && p.Counter() == m.stalest.output.counter && m.position-m.pcrDue+m.slot < Millisecond
	return m.inserted >= len(m.clocks) || p.PID() == m.stalest.pid && (head.is(hasPCR) || duplicate)
}

func (m *mux) send(e *entry, p *Packet) {
	*p = e.packet
	tr := m.tracks.find(p.PID())
	if e.is(hasPCR) {
		m.restamp(tr, e, p)
	}
	m.judge(tr, e)
	if m.tightest.At(0).work == e.work {
		m.tightest.PopFront()
	}
	m.pop()
	m.admitted--
}

// judge keeps count of margins and late frames. A frame is judged by its last
// packet, so it is counted when the next one starts.
func (m *mux) judge(tr *track, e *entry) {
	late := m.position > max(e.deadline, e.date+lateTolerance)
	if e.is(timed) {
		m.stats.noteMargins(e.deadline-m.position-m.slot, e.deadline-e.date-m.slot)
	}
	if tr == nil {
		if late && e.packet.PayloadUnitStart() {
			m.stats.LateFrames++
		}
		return
	}
	out := &tr.output
	out.counter = e.packet.Counter()
	if e.packet.PayloadUnitStart() && out.late {
		m.stats.LateFrames++
	}
	if e.packet.HasPayload() {
		out.late = late
	}
}

// finish judges the frames that no other will follow, and stops inserting PCRs.
func (m *mux) finish() {
	for i := range m.tracks.all {
		if out := &m.tracks.all[i].output; out.late {
			out.late = false
			m.stats.LateFrames++
		}
	}
	m.clocks, m.pcrDue = m.clocks[:0], needAll
}
