package cbr

import (
	"math"
	"slices"

	"evenflow/internal/mpegts"
)

const (
	// maxPCRInterval is the limit that many receivers and probes still apply.
	maxPCRInterval = 40 * millisecond
	// maxClocks is how many PCR PIDs get PCRs inserted.
	maxClocks = 64
	// A clock that no PMT names gets no more PCRs once the others have outlived it by this much.
	outlivedAfter = sameClock + second
	// joinCushion is the least DTS margin that a pause at a join leaves, for the network's jitter.
	joinCushion = 50 * millisecond

	// A clock other than the reference keeps its frequency, and so its PCRs stay on one straight line,
	// until it is heldError seconds from its source. Then it drifts toward the
	// source, faster the further off it is.
	heldError   = 0.001
	gentleError = 0.005
	gentleDrift = 0.02e-6
	// Its PCRs are timed by another's, and so seem noisy. How far off that left its first is known after noiseSamples.
	noiseSamples = 100
)

// restamper gives the output its PCRs.
type restamper struct {
	clocks  []*clock // that get PCRs inserted
	stalest *clock
	pcrDue  Ticks
	inARow  int // PCRs inserted
	pauses  int // joins in the lanes at which the output may pause
}

// outputClock is a clock's state as its packets leave.
type outputClock struct {
	onAir    *timeBase
	mustFlag bool
	named    bool  // by a PMT that is on air
	lastPCR  Ticks // the output's time of its last PCR, ours or the source's
	lastOwn  Ticks // and of the source's last
}

// pcrPeriod is how long after a PCR the next is due. It leaves time for every
// clock's turn, and a millisecond for a clock that runs fast or a slot put off.
func (m *mux) pcrPeriod(clocks int) Ticks {
	return maxPCRInterval - millisecond - Ticks(clocks)*(m.slot+1)
}

// planPCRs finds whose PCR is next due, and what share of the slots PCRs take.
func (m *mux) planPCRs() {
	m.pcrDue = never
	if len(m.clocks) > 0 {
		m.stalest = slices.MinFunc(m.clocks, func(a, b *clock) int { return int(min(max(a.lastPCR-b.lastPCR, -1), 1)) })
		m.pcrDue = m.stalest.lastPCR + m.pcrPeriod(len(m.clocks))
	}
	n := Ticks(max(len(m.clocks), 1))
	slots := max((m.pcrPeriod(int(n))+m.slot)/(m.slot+1), n+1) // in a period
	if cost := ((m.slot+1)*slots + slots - n - 1) / (slots - n); cost != m.byTarget.cost {
		m.byTarget.setCost(cost)
		m.byDeadline.setCost(cost)
	}
}

// pcrYieldsTo reports whether a PCR that is due should give its slot to a lane's head: one that brings that PCR
// itself, a duplicate that must follow its original, or any at all if the rate is so low that PCRs would take every slot.
func (m *mux) pcrYieldsTo(l *lane) bool {
	if l == nil {
		return false
	}
	c := m.stalest
	followsOriginal := l.head.is(duplicate) && m.now-m.pcrDue+m.slot < millisecond
	return l.clock == c || l.track == c.track && (l.head.packet.HasPCR() || followsOriginal) || m.inARow >= len(m.clocks) && !c.mustFlag
}

func (m *mux) insertPCR(c *clock, p *mpegts.Packet) {
	tr := c.track
	*p = mpegts.PCRPacket(tr.pid, tr.sentCounter)
	tr.interrupted = true
	tr.lane.buffer.Add(&tr.lane.pace, m.now)
	m.stamp(c, p)
	m.stats.InsertedPCRs++
}

// stamp gives a packet's PCR the value of its place in the output.
func (m *mux) stamp(c *clock, p *mpegts.Packet) {
	p.SetPCR(m.position() + c.onAir.offsetAt(m.position()))
	p.SetDiscontinuity(c.mustFlag)
	if c.mustFlag {
		m.stats.Breaks++
	}
	c.mustFlag, c.lastPCR = false, m.now
	m.planPCRs()
}

// restamp is for a PCR of the source.
func (m *mux) restamp(tr *track, e *entry, p *mpegts.Packet) {
	c := tr.own
	if c == nil || c.onAir == nil { // it was never believed
		p.RemovePCR()
		return
	}
	c.mustFlag = c.mustFlag || e.is(flagsPCR)
	c.onAir.follow(m.position())
	m.putOnAir(c, outlivedAfter)
	m.stamp(c, p)
}

// follow slews the time base toward the source's clock.
func (b *timeBase) follow(position Ticks) {
	elapsed := position - b.since
	b.phase, b.since = b.phase+b.frequency*float64(elapsed), position
	if b.drift.Weight() < noiseSamples && !b.hasBias {
		return
	}
	frequency := frequencyOf(&b.drift, 0)
	off := b.drift.At(position.Seconds(), frequency) - b.phase/float64(second)
	if !b.hasBias {
		b.bias, b.hasBias = clamp(off, 3*b.drift.Scatter()), true
	}
	if off -= b.bias; math.Abs(off) > heldError && elapsed > 0 {
		drift := min(gentleDrift*max(1, off*off/(gentleError*gentleError)), seekingDrift)
		b.frequency += clamp(aim(frequency, off, drift)-b.frequency, drift*elapsed.Seconds())
	}
}

// putOnAir has PCRs inserted for a clock, and no longer for unnamed ones whose source has been silent for a time.
func (m *mux) putOnAir(c *clock, silence Ticks) {
	c.lastOwn = m.now
	m.clocks = slices.DeleteFunc(m.clocks, func(other *clock) bool { return !other.named && m.now-other.lastOwn > silence })
	if len(m.clocks) < maxClocks && !slices.Contains(m.clocks, c) {
		c.named, c.mustFlag = m.carousel.names(c.track.pid), c.mustFlag || c.lastPCR != 0 // it has been away
		m.clocks = append(m.clocks, c)
	}
}

// renameClocks stops the PCRs of clocks that the PMTs on air have ceased to name, unless they are about to go on.
func (m *mux) renameClocks() {
	m.clocks = slices.DeleteFunc(m.clocks, func(c *clock) bool {
		was := c.named
		c.named = m.carousel.names(c.track.pid)
		return was && !c.named && len(c.bases) == 0
	})
	m.planPCRs()
}

// flagClocks makes each clock's next PCR a discontinuity, and due at once.
func (m *mux) flagClocks() {
	for _, c := range m.clocks {
		c.mustFlag, c.lastPCR = true, always
	}
	m.planPCRs()
}

// beginTimeBase sends the PCR that begins a time base. All that had to go before it has gone.
func (m *mux) beginTimeBase(l *lane, p *mpegts.Packet) {
	c := l.clock
	base, silence := c.bases[0], outlivedAfter
	c.bases = slices.Delete(c.bases, 0, 1)
	if base.alone {
		m.pauses--
		m.pauseForJoin()
		silence = 0
	} else if !base.flagged {
		silence = 2 * maxPCRInterval // it may be taking over from another PID
	}
	m.uncount(l.head)
	l.pop()
	m.activate(l)
	base.frequency = frequencyOf(&base.drift, 0)
	c.onAir, c.mustFlag = base, base.flagged
	m.putOnAir(c, silence)
	m.insertPCR(c, p)
}

// pauseForJoin delays a new time base if its first frames would be late, as the old one's have had to leave first.
func (m *mux) pauseForJoin() {
	forTargets, forDeadlines := m.startBy()
	if start := max(forTargets, forDeadlines-joinCushion); start < m.position() {
		m.delay(m.position() - start)
	}
}
