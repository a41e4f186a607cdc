// Package monitor measures a transport stream as it is, and checks it against ETSI TR 101 290.
//
// It has no goroutine, lock or clock. It allocates when it meets a new PID, table or kind of error, but never for a packet.
package monitor

import (
	"cmp"
	"math"
	"slices"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/psi"
	"evenflow/internal/mpegts/tstd"
)

// maxTracks is how many PIDs are followed. Only the counters of any more are checked.
const maxTracks = 512

// Timing is what tells a monitor the time.
type Timing int

// The timings.
const (
	ByArrival Timing = iota // calls of Arrive
	ByPCR                   // the stream's own clock, as for a file
)

// Monitor measures a transport stream, and changes nothing.
type Monitor struct {
	// Packets counts all, Nulls the stuffing among them, and Missing those that continuity errors imply.
	Packets, Nulls, Missing int64
	Tallies                 Tallies
	Clocks                  []*Clock
	// Programmes is what the tables list now. It is replaced, and never changed, so it may be shared.
	Programmes []Programme
	// LeastMargin is the least time by which a frame has beaten its DTS, if HasMargin.
	LeastMargin time.Duration
	HasMargin   bool

	// Passed, if set, is told each stretch of packets that the PCRs have timed, if the timing is ByPCR.
	Passed func(packets int64, length time.Duration)
	// Failed, if set, is told the times of each failure.
	Failed func(e *Error, from, to time.Duration)

	timeline
	tables
	outOfSync bool
	tracks    []*track
	whole     track // takes the errors that are no track's
	errors    []*Error
	counters  [mpegts.NullPID]uint8
	trackOf   [mpegts.NullPID]uint16 // the index in tracks, plus one
}

// track is what is known of one PID.
type track struct {
	pid     mpegts.PID
	packets int64
	// Its packets with a payload, its time stamps and its PCRs must each recur, if a PMT says so.
	present, stamps, pcrs repetition
	lastStamp             mpegts.Ticks

	sections *psi.Assembler // if it carries tables
	isPMT    bool
	own      *Clock // if it has carried a PCR
	decoderTrack

	// What the tables last said of it.
	programme uint16
	codec     string
	errors    [Checks]*Error
}

// Bits of a PID's state, above its counter.
const (
	counterSeen     = 0x10
	counterRepeated = 0x20
)

// New returns a monitor that has seen nothing.
func New(t Timing) *Monitor {
	m := &Monitor{whole: track{pid: NoPID}}
	for pid, codec := range map[mpegts.PID]string{
		psi.PATPID: "PAT", psi.CATPID: "CAT", psi.NITPID: "NIT", psi.SDTPID: "SDT", psi.EITPID: "EIT", psi.TOTPID: "TDT",
	} {
		tr := m.track(pid)
		tr.sections, tr.codec = new(psi.Assembler), codec
	}
	m.Restart(t)
	return m
}

// Restart says that what comes next has nothing to do with what came before. The counts go on.
func (m *Monitor) Restart(t Timing) {
	for _, c := range m.Clocks {
		m.endTimeBase(c)
		c.running = false
	}
	clear(m.counters[:])
	m.timeline = timeline{timing: t, now: m.now, began: m.Packets, overdueAt: math.MaxInt64}
	m.forgetTables()
}

// Put takes the next packet. skipped is how many bytes that were in no packet lie just before it.
func (m *Monitor) Put(p *mpegts.Packet, skipped int) {
	if skipped > 0 {
		m.skip(skipped)
	}
	if m.outOfSync = false; m.Packets >= m.overdueAt && m.timing == ByPCR {
		m.runOn()
	}
	m.Packets++
	pid := p.PID()
	switch {
	case p.TransportError():
		m.putDamaged(p)
		return
	case pid == mpegts.NullPID:
		m.Nulls++
		return
	}
	tr := m.track(pid)
	isDuplicate := m.count(tr, p)
	if tr == nil {
		return
	}
	if tr.packets++; isDuplicate {
		return
	}
	if pcr, ok := p.PCR(); ok {
		m.putPCR(tr, pcr, p.Discontinuity())
	} else if tr.own != nil && p.Discontinuity() {
		tr.own.flagged = true // it speaks of the PID's next PCR
	}
	if tr.sections != nil {
		m.putTables(tr, p)
		return
	}
	if p.HasPayload() {
		m.saw(&tr.present)
	}
	stamp, stamped := p.DTS()
	if stamped {
		m.putStamp(tr, stamp)
	} else if p.Scrambled() {
		m.saw(&tr.stamps)
	}
	if p.Scrambled() && p.HasPayload() {
		m.putScrambled()
	}
	m.model(tr, p, stamp, stamped)
}

func (m *Monitor) putStamp(tr *track, stamp mpegts.Ticks) {
	if m.timing == ByArrival && stamp.Since(tr.lastStamp).Abs().Duration() <= ptsLimit {
		tr.stamps.late = ptsHeldUp
	}
	m.saw(&tr.stamps)
	tr.stamps.late, tr.lastStamp = ptsLate, stamp
}

// longestPacket has a trailer.
const longestPacket = 204

// Hunting says that so many bytes since the last packet have been in none, and that no other has come yet.
func (m *Monitor) Hunting(bytes int) {
	if bytes > longestPacket {
		m.skip(bytes)
	}
}

// skip counts bytes that were in no packet. Sync is lost unless they were just one packet.
func (m *Monitor) skip(bytes int) {
	if m.outOfSync {
		return
	}
	m.outOfSync = true
	m.fail(wrongSyncByte, nil)
	if bytes != mpegts.PacketSize && bytes != 192 && bytes != longestPacket {
		m.fail(syncLost, nil)
	}
	m.Lose()
}

// putDamaged takes a packet of which nothing can be trusted. If it fits its PID's count, it is taken to be that PID's.
func (m *Monitor) putDamaged(p *mpegts.Packet) {
	pid := p.PID()
	if pid == mpegts.NullPID || m.trackOf[pid] == 0 {
		m.fail(markedInError, nil)
		return
	}
	tr := m.track(pid)
	m.fail(markedInError, tr)
	if state := m.counters[pid]; p.HasPayload() && (p.Counter()-state)%16 == 1 {
		m.counters[pid] = p.Counter() | state&counterSeen
		tr.packets++
		tr.lose()
	}
}

// track returns a PID's track, which it starts if need be, or nil if there are too many.
func (m *Monitor) track(pid mpegts.PID) *track {
	switch {
	case pid == mpegts.NullPID:
		return nil
	case m.trackOf[pid] == 0 && len(m.tracks) == maxTracks:
		return nil
	case m.trackOf[pid] == 0:
		tr := &track{pid: pid}
		tr.present = repetition{track: tr, limit: pidLimit, late: pidMissing, never: pidMissing}
		tr.stamps = repetition{track: tr, limit: ptsLimit, late: ptsLate, never: ptsLate, while: &tr.present}
		tr.pcrs = repetition{track: tr, limit: PCRLimit, late: pcrLate, never: pcrLate}
		tr.checker.Reset(tstd.Data)
		m.tracks = append(m.tracks, tr)
		m.trackOf[pid] = uint16(len(m.tracks))
	}
	return m.tracks[m.trackOf[pid]-1]
}

// count checks the continuity counter, and reports whether the packet repeats the last, which is legal once.
func (m *Monitor) count(tr *track, p *mpegts.Packet) (isDuplicate bool) {
	state, next := m.counters[p.PID()], p.Counter()|counterSeen
	step := (p.Counter() - state) % 16
	switch {
	case p.HasPayload() && step == 1, state&counterSeen == 0:
	case !p.HasPayload() && step == 0:
		next = state
	case p.Discontinuity():
		tr.lose()
	case p.HasPayload() && step == 0 && state&counterRepeated == 0:
		next, isDuplicate = next|counterRepeated, true
	default:
		m.fail(counterJumps, tr)
		if m.Missing += int64(step); p.HasPayload() && step > 0 {
			m.Missing--
		}
		tr.lose()
		m.Lose()
	}
	m.counters[p.PID()] = next
	return isDuplicate
}

// lose forgets the frame or the section that a track is in. The track may be nil.
func (tr *track) lose() {
	if tr == nil {
		return
	}
	if tr.checker.Lose(); tr.sections != nil {
		tr.sections.Reset()
	}
}

// Lose notes that packets are missing, so that places no longer say how far apart PCRs were.
func (m *Monitor) Lose() {
	for _, c := range m.Clocks {
		m.judgeAccuracy(c)
		c.spoilt = true
	}
}

// Finish completes the figures.
func (m *Monitor) Finish() {
	if m.timing == ByArrival {
		m.sweep()
	}
	for _, c := range m.Clocks {
		m.endTimeBase(c)
	}
}

// Errors returns all that has been found, in the standard's order, and for each check the most frequent first.
func (m *Monitor) Errors() []*Error {
	return slices.SortedFunc(slices.Values(m.errors), func(a, b *Error) int {
		return cmp.Or(cmp.Compare(a.Check, b.Check), cmp.Compare(b.Count, a.Count), cmp.Compare(a.PID, b.PID))
	})
}
