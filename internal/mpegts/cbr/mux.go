package cbr

import (
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

const (
	// Data counts as light until it is this far behind its source time.
	promptData = 50 * millisecond
	// choreInterval is how often tables are repeated and overloads looked into, if need be.
	choreInterval = 20 * millisecond
	// peakMemory is how long after a live source's peak another is expected.
	peakMemory = 60 * second
	// peakLead is how early video goes meanwhile. When that ends, more would leave its time stamps too far apart.
	peakLead = 400 * millisecond
)

// mux fills the output's slots from the lanes.
//
// A lane's first packet goes at its target, which is its source time unless the decoder needs otherwise. It goes sooner
// only if packets would miss their targets without that. So packets keep their place in time where the rate leaves
// room, and a peak is sent early instead of late. A live source's peak may be longer than we can see, so video with
// peaks goes as soon as it can. No packet goes before the decoder has room for it, unless a frame would be late without that.
type mux struct {
	stats *Stats
	slots
	software bool

	lanes                []*lane // those with a head
	byTarget, byDeadline load
	queued               int   // the source's packets in the lanes
	wake                 Ticks // until then no lane has anything to send
	lastNull             Ticks
	nextChores           Ticks
	peaksUntil           Ticks
	sentAt               pacer.Time // of the datagram being filled
	// owedDelay is how far the source time is to be put back, once every lane is between two PES packets.
	owedDelay Ticks
	trueDelay bool // packets came in real time, so the time since is a delay

	restamper
	carousel carousel
	overload overload
}

// slots is the output's time, which counts its packets.
type slots struct {
	// now is the time of the next slot. The source time that is on air is shift less.
	now, shift Ticks
	slot       Ticks // a slot's length, rounded down
	fraction   int64 // what that leaves over, in 1/rate of a tick
	carry      int64
	rate       int64
}

// position returns the source time of the next slot.
func (s *slots) position() Ticks { return s.now - s.shift }

// exactSlot returns a slot's length with its fraction.
func (s *slots) exactSlot() float64 { return float64(s.slot) + float64(s.fraction)/float64(s.rate) }

func (s *slots) advance() {
	s.now += s.slot
	if s.carry += s.fraction; s.carry >= s.rate {
		s.carry -= s.rate
		s.now++
	}
}

func (m *mux) setRate(rate pacer.Bitrate) {
	const slotTicks = 8 * mpegts.PacketSize * int64(second)
	m.slot, m.fraction, m.rate, m.carry = Ticks(slotTicks/int64(rate)), slotTicks%int64(rate), int64(rate), 0
	m.planPCRs()
}

// guard is how much sooner than it seems to need a lane starts, as a PCR and a table may get in its way.
func (m *mux) guard() Ticks { return 2 * m.slot }

// commit lets a lane's entries up to the given place leave.
func (m *mux) commit(l *lane, end int64) {
	cost := m.byTarget.cost
	if !m.software {
		cost = max(cost, l.newest.pace.Cost)
	}
	for ; l.ready < end; l.ready++ {
		e := l.at(l.ready)
		e.work = l.work
		l.work += cost
		l.addToBacklogs(l.ready, e)
		m.count(e)
	}
	m.activate(l)
}

// uncommit undoes commit from a place on.
func (m *mux) uncommit(l *lane, from int64) {
	for place := from; place < l.ready; place++ {
		if e := l.at(place); !e.is(withdrawn) {
			m.uncount(e)
		}
	}
	l.unready(from)
	m.activate(l)
}

// count takes an entry into account in looking ahead.
func (m *mux) count(e *entry) {
	if !e.is(withdrawn) {
		m.byTarget.add(e.target, m.position())
		m.byDeadline.add(e.outBy(), m.position())
	}
}

// activate has the mux look at a lane that has changed.
func (m *mux) activate(l *lane) {
	for l.left < l.ready && l.entries.At(0).is(withdrawn) {
		l.pop()
	}
	l.refresh(m.guard())
	m.wake = always
	switch wanted := l.head != nil; {
	case wanted && !l.active:
		m.lanes, l.active = append(m.lanes, l), true
	case !wanted && l.active:
		i := slices.Index(m.lanes, l)
		m.lanes, l.active = slices.Delete(m.lanes, i, i+1), false
	}
}

// withdraw keeps an entry from being sent.
func (m *mux) withdraw(l *lane, place int64) {
	e := l.at(place)
	if place < l.ready {
		m.uncount(e)
	}
	e.flags |= withdrawn
	m.queued--
}

func (m *mux) uncount(e *entry) {
	m.byTarget.change(e.target, -1)
	m.byDeadline.change(e.outBy(), -1)
}

// The ranks of the packets that could fill a slot, from the first to get it.
type rank uint8

const (
	dueLight      rank = iota
	dueBulk            // by their deadlines
	dueOverloaded      // of a lane that is to blame for an overload
	early              // by their targets
	earlyLight
	overflowing // the decoder has no room, but a frame would be late
	nothing
)

// choose returns the lane whose head gets the next slot, or nil, and the lane for whose sake it does.
func (m *mux) choose() (chosen, wanted *lane) {
	position, wake := m.position(), never
	bestRank, bestTime := nothing, never
	for _, l := range m.lanes {
		if m.owedDelay > 0 && !l.isInFrame() && l.early > 0 {
			wake = always
			continue
		}
		rank, time := early, l.head.target
		if l.due <= position {
			rank, time = l.rankAt(position), l.head.deadline
		} else {
			wake = min(wake, l.due)
			if l.early == 0 || bestRank < early || l.class == light && !l.head.is(timed) {
				continue
			}
			if soonest := l.head.target - l.early; soonest > position {
				wake = min(wake, soonest)
				continue
			}
			if !m.expectsPeak(l) && l.head.target >= m.byTarget.at(position+m.guard()).horizon {
				wake = min(wake, m.byTarget.nextScan()-m.guard())
				continue
			}
			if l.class == light {
				rank = earlyLight
			}
		}
		if rank > bestRank || rank == bestRank && time >= bestTime {
			continue
		}
		first := l.blocker()
		if first.head == nil {
			continue
		}
		if free := m.roomAt(first); free > position {
			wake = min(wake, free, position+binTime)
			if bestRank < overflowing || bestRank == overflowing && time >= bestTime || !m.wouldBeLate(l, first) {
				continue
			}
			rank = overflowing
		}
		chosen, wanted, bestRank, bestTime = first, l, rank, time
	}
	if chosen == nil {
		m.wake = wake + m.shift
	}
	return chosen, wanted
}

// notePeak says that so many packets of a live source came within a time. If that is more than the
// rate carries, the source may do so again, and for longer than the latency lets us see ahead.
func (m *mux) notePeak(packets int, within Ticks) {
	if Ticks(packets)*m.slot > within+m.guard() {
		m.peaksUntil = m.now + peakMemory
	}
}

// expectsPeak reports whether a lane should take every spare slot. Only a model can tell that
// the decoder has room for that. The newest frame waits, as a join may yet cut it off.
func (m *mux) expectsPeak(l *lane) bool {
	return m.now < m.peaksUntil && l.class == bulk && l.head.is(timed) && l.left < l.track.frame.first && l.head.target-m.position() < peakLead
}

func (l *lane) rankAt(position Ticks) rank {
	switch {
	case l.class == light, l.class == data && position-l.head.target < promptData:
		return dueLight
	case l.overloaded:
		return dueOverloaded
	}
	return dueBulk
}

// roomAt returns the source time from which the decoder has room for a lane's head.
func (m *mux) roomAt(l *lane) Ticks {
	if m.software || l.clock != nil {
		return always
	}
	free := always
	if l.pace.Leak > 0 {
		free = l.buffer.FreeAt(&l.pace, m.slot) - m.shift
	}
	if l.left < l.unheld {
		return free
	}
	return max(free, l.head.release)
}

// wouldBeLate reports whether a frame of a lane will be late unless first, which is it or what it waits for, sends now.
func (m *mux) wouldBeLate(l, first *lane) bool {
	position := m.position()
	if (first != l || len(l.older) > 0) && m.pauses > 0 { // the output can pause at the join instead
		return false
	}
	if l.urgent <= position {
		return true
	}
	return l.class == bulk && first == l && m.pauses == 0 && l.urgent != never && l.head.deadline < m.byDeadline.at(position).horizon &&
		(l.pace.Leak == 0 || l.buffer.FreeAt(&l.pace, m.slot) <= m.now)
}

// fill fills the next slot.
func (m *mux) fill(p *mpegts.Packet) {
	if m.now >= m.nextChores {
		m.doChores()
	}
	if m.owedDelay > 0 {
		m.delayBetweenFrames(0)
	}
	var l, wanted *lane
	if m.now >= m.wake {
		l, wanted = m.choose()
	}
	switch {
	case m.now >= m.pcrDue && !m.pcrYieldsTo(l):
		m.insertPCR(m.stalest, p)
		m.inARow++
	case l == nil:
		*p = mpegts.NullPacket
		m.inARow, m.lastNull = 0, m.now
		m.stats.InsertedNulls++
	case l.clock != nil:
		m.beginTimeBase(l, p)
	default:
		m.send(l, wanted, p)
		m.inARow = 0
	}
	m.advance()
}

func (m *mux) doChores() {
	m.nextChores = m.now + choreInterval
	m.byTarget.trim(m.position())
	m.byDeadline.trim(m.position())
	m.repeatTables()
	m.findOverload()
}

// send sends a lane's head, for the sake of that lane or of one that waits for it.
func (m *mux) send(l, wanted *lane, p *mpegts.Packet) {
	e, tr := l.head, l.track
	*p = e.packet
	if m.roomAt(l) > m.position() {
		m.noteOverflow(l, wanted)
	}
	l.buffer.Add(&l.pace, m.now)
	switch {
	case tr == nil:
		if pcr, ok := p.PCR(); ok {
			p.SetPCR(pcr + m.position() - e.source)
		}
	case e.is(duplicate) && tr.interrupted: // it no longer follows its original
		*p = mpegts.NullPacket
	default:
		tr.sentCounter += e.step
		tr.interrupted = e.is(inserted)
		p.SetCounter(tr.sentCounter)
		if p.HasPCR() {
			m.restamp(tr, e, p)
		}
		if tr.tables != nil && !e.is(duplicate) {
			m.noteTableSent(tr, p)
		}
	}
	if e.is(inserted) {
		l.repeats.PopFront()
	} else {
		m.judge(l, e)
		m.uncount(e)
		m.queued--
		m.stats.Sent++
		l.pop()
	}
	m.activate(l)
}

// startBy returns the latest position from which the output can meet its targets, or its deadlines. It is
// never before the time at which the first packet may go.
func (m *mux) startBy() (forTargets, forDeadlines Ticks) {
	soonest := never
	for _, l := range m.lanes {
		soonest = min(soonest, l.head.target-l.early)
	}
	if len(m.lanes) == 0 {
		return never, never
	}
	m.byTarget.scan(soonest)
	m.byDeadline.scan(soonest)
	forTargets, forDeadlines = m.byTarget.latest-m.guard(), m.byDeadline.latest
	for _, l := range m.lanes {
		if l.repeats.Len() == 0 {
			forTargets, forDeadlines = min(forTargets, l.due), min(forDeadlines, l.urgent)
		}
	}
	return max(forTargets, soonest), max(forDeadlines, soonest)
}

// delayBetweenFrames is delay, as soon as no PES packet is half sent. The rest of one would be late by its old time base.
func (m *mux) delayBetweenFrames(d Ticks) {
	m.owedDelay += d
	if slices.ContainsFunc(m.lanes, func(l *lane) bool { return l.isInFrame() && l.awaited() == nil }) {
		m.wake = always
		return
	}
	m.delay(m.owedDelay)
	m.owedDelay = 0
	m.pauseForJoin()
}

// isInFrame reports whether the head is the rest of a PES packet with a time stamp.
func (l *lane) isInFrame() bool { return l.head.is(timed) && !l.head.packet.PayloadUnitStart() }

// delay puts the source time that is on air back, or forward if d is negative. Each clock gets a discontinuity.
func (m *mux) delay(d Ticks) {
	m.shift += d
	m.wake = always
	m.flagClocks()
}
