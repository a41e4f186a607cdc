package cbr

import (
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/internal/ring"
	"evenflow/pacer"
)

const (
	// A step of a PCR or a time stamp is sudden if it is this much longer than is usual for it.
	suddenStep = 100 * millisecond
	// A stream is dense if its PCRs or frames are at most denseStep apart.
	denseStep = second
	// A forward step beyond longestGap is a discontinuity, unless that much time did pass.
	longestGap = 600 * second
	// A time stamp further than sameClock from a PCR is not on that PCR's time base.
	sameClock = 10 * second
	// A first PCR is believed at once if a time stamp is no more than usualMargin after it.
	usualMargin = 2 * second

	noIndex int64 = 1 << 62
)

// intake is the queue of packets that have no source time yet. It judges each PCR as it comes.
type intake struct {
	pending ring.Queue[arrival]
	pcrs    ring.Queue[pcrRecord] // of the pending packets
	taken   int64                 // how many packets have left pending
	index   int64                 // the next packet's place in the source, nulls included
	dropped uint32                // packets since the last one that found the queue full
	tracks  *tracks
	clocks  []*clock // of the present source
	// reference is the clock whose PCRs give packets their source time.
	reference *clock
	// timedByArrival is set while packets come when they are sent, so that a gap in their arrival is time passing.
	timedByArrival bool
	ignored        uint64
}

// arrival is a packet as it came.
type arrival struct {
	index   int64
	arrived pacer.Time
	dropped uint32 // packets just before it that found the queue full
	packet  mpegts.Packet
}

// pcrRecord is a pending packet's PCR or, with no clock, the place where another source starts.
type pcrRecord struct {
	clock   *clock
	verdict verdict
	place   int64 // counted as intake.taken is
	index   int64
	arrived pacer.Time
	pcr     Ticks
	// afterGap is set if it continues its time base after an unusually long step.
	afterGap  bool
	flagged   bool
	mayBeLoss bool // see seam
	// If it begins a time base, from is where time stamps began to leap, and base is set once that has an offset.
	from int64
	base *timeBase
}

type verdict uint8

const (
	suspect   verdict = iota // it disagrees with the PCRs before it, and nothing has confirmed it yet
	ignored                  // it is wrong, or only repeats the last
	continues                // its time base
	begins                   // a time base
	newSource
)

// intakeClock is a clock's state at the intake.
type intakeClock struct {
	present    bool  // in this source
	known      bool  // a PCR has been believed
	pcr, prior Ticks // the last two that were
	pcrIndex   int64
	pcrArrived pacer.Time
	step       Ticks // between them
	stepCount  int64 // packets in that step
	dense      bool  // PCRs or frames were close together in that step
	flagged    bool  // the discontinuity_indicator has been set since
	// The first PCR of its time base.
	firstPCR   Ticks
	firstIndex int64

	// What the time stamps of its streams have done since then.
	interval  int64 // names this stretch, for stampHistory
	covered   Ticks // the longest that any has run in small steps
	hasStamps bool
	leap      Ticks // the latest sudden step
	leapIndex int64 // of the first, or noIndex

	hasSuspect     bool
	suspectPCR     Ticks
	suspectCovered Ticks
	suspect        *pcrRecord // nil if it could not wait for a verdict
}

// stampHistory follows a PID's time stamps.
type stampHistory struct {
	known     bool
	last      Ticks
	usualStep Ticks // the last that was small, or 0
	interval  int64
	covered   Ticks
}

// push queues a packet.
func (in *intake) push(arrived pacer.Time, p *mpegts.Packet) {
	a := in.pending.Push()
	a.packet, a.dropped, a.index, a.arrived = *p, in.dropped, in.index, arrived
	in.index++
	in.dropped = 0

	pcr, hasPCR := p.PCR()
	dts, hasDTS := p.DTS()
	if !hasPCR && !hasDTS && !p.Discontinuity() {
		return
	}
	tr := in.tracks.get(p.PID(), a.index)
	if tr == nil {
		return
	}
	if hasPCR {
		in.notePCR(in.clockOn(tr), a, pcr)
		in.dismissLeaps(tr.own)
	} else if tr.own != nil && p.Discontinuity() {
		tr.own.flagged = true // it speaks of the PID's next PCR
	}
	if hasDTS {
		in.noteStamp(tr, a, dts)
	}
}

// clockOn returns the clock whose PCRs a track carries.
func (in *intake) clockOn(tr *track) *clock {
	if tr.own == nil {
		tr.own = &clock{track: tr, starts: in.tracks.pools.newLane()}
		tr.own.starts.clock = tr.own
	}
	if c := tr.own; !c.present {
		c.present, c.leapIndex = true, noIndex
		in.clocks = append(slices.DeleteFunc(in.clocks, func(old *clock) bool { return old.track.own != old }), c)
	}
	return tr.own
}

func (in *intake) notePCR(c *clock, a *arrival, pcr Ticks) {
	step := pcr.Since(c.pcr)
	r := in.pcrs.Push()
	*r = pcrRecord{
		clock: c, place: in.taken + int64(in.pending.Len()) - 1, index: a.index, arrived: a.arrived, pcr: c.pcr + step,
		flagged: c.flagged || a.packet.Discontinuity(),
	}
	c.flagged = false
	if c.hasSuspect && !r.flagged && (c.suspectPCR > c.pcr || !in.follows(c, r)) && c.confirmedBy(pcr) {
		if c.suspect == nil {
			in.believe(c, r)
			return
		}
		in.believe(c, c.suspect)
		r.pcr = c.pcr + pcr.Since(c.pcr)
		c.accept(r, continues)
		return
	}
	in.dismissSuspect(c)
	switch {
	case c.known && step == 0 && !r.flagged:
		r.verdict = ignored
	case in.follows(c, r):
		c.accept(r, continues)
	case r.flagged:
		c.accept(r, begins)
	case c.known && step < 0 && r.pcr > c.prior && c.leapIndex == noIndex:
		in.ignored++ // it was the last one that was wrong, by too little to notice
		c.pcr = c.prior
		c.accept(r, continues)
	default:
		c.hasSuspect, c.suspect, c.suspectPCR, c.suspectCovered = true, r, r.pcr, c.covered
		if c.known && c.leapIndex != noIndex {
			in.weighLeap(c)
		}
	}
}

// dismissLeaps stops waiting for a discontinuity on the clocks that have stopped since the given one's time base began.
// Their streams have leapt to that one.
func (in *intake) dismissLeaps(c *clock) {
	for _, old := range in.clocks {
		if old.pcrIndex < c.firstIndex && !old.hasSuspect && c.pcr-c.firstPCR > old.longestUsualStep() {
			old.leapIndex = noIndex
		}
	}
}

// follows reports whether a PCR is plainly the next of its clock's time base.
func (in *intake) follows(c *clock, r *pcrRecord) bool {
	step := r.pcr - c.pcr
	if !c.known || step <= 0 {
		return false
	}
	waited := mpegts.TicksIn(r.arrived.Sub(c.pcrArrived))
	return step <= min(c.longestUsualStep(), longestGap) || c.covered >= step/2 || in.timedByArrival && (waited-step).Abs() < step/4
}

func (c *intakeClock) longestUsualStep() Ticks { return 2*c.step + suddenStep }

// confirmedBy reports whether a PCR goes on from the suspect one.
func (c *intakeClock) confirmedBy(pcr Ticks) bool {
	step := pcr.Since(c.suspectPCR)
	return step > 0 && (step <= c.longestUsualStep() || c.covered-c.suspectCovered >= step/2 || !c.hasStamps && step <= sameClock ||
		(c.leap-step).Abs() < step/4)
}

// believe accepts a PCR that had been suspect. A forward step is time that passed, unless
// the stream was dense before it and has nothing to show for that time.
func (in *intake) believe(c *clock, r *pcrRecord) {
	step := r.pcr - c.pcr
	filled := c.suspectCovered >= step/2 || !c.hasStamps && float64(r.index-c.pcrIndex)*float64(c.step) >= float64(step/2)*float64(c.stepCount)
	c.hasSuspect, c.suspect = false, nil
	if c.known && step > 0 && step <= longestGap && (filled || !c.dense) {
		c.accept(r, continues)
	} else {
		r.mayBeLoss = c.known && step > 0 && step <= sameClock
		c.accept(r, begins)
	}
}

func (c *intakeClock) accept(r *pcrRecord, v verdict) {
	r.verdict, r.from, c.prior = v, min(c.leapIndex, r.index), r.pcr
	if v == continues {
		step := r.pcr - c.pcr
		r.afterGap = (step > c.longestUsualStep() || step > denseStep) && c.covered < step/2
		c.prior, c.step, c.stepCount, c.dense = c.pcr, step, r.index-c.pcrIndex, step <= denseStep/2 || c.covered >= step/2
	} else { // another source may have its PCRs further apart
		c.firstPCR, c.firstIndex, c.dense = r.pcr, r.index, false
	}
	c.known, c.pcr, c.pcrIndex, c.pcrArrived = true, r.pcr, r.index, r.arrived
	c.interval, c.covered, c.leap, c.leapIndex = r.index+1, 0, 0, noIndex
}

func (in *intake) dismissSuspect(c *clock) {
	if !c.hasSuspect {
		return
	}
	if c.suspect != nil {
		c.suspect.verdict = ignored
	}
	in.ignored++
	c.hasSuspect, c.suspect = false, nil
}

// settle gives a verdict on a clock's suspect PCR without further evidence. The next PCR may still confirm it.
func (in *intake) settle(c *clock) {
	switch {
	case c.suspect == nil:
	case !c.known:
		in.believe(c, c.suspect)
	default:
		c.suspect.verdict, c.suspect = ignored, nil
	}
	c.leapIndex = noIndex
}

// unsettledFrom returns the index from which packets may turn out to be on another time base, or noIndex.
func (c *intakeClock) unsettledFrom() int64 {
	if c.suspect != nil {
		return min(c.suspect.index, c.leapIndex)
	}
	return c.leapIndex
}

// noteStamp takes a DTS as evidence on its clock's PCRs.
func (in *intake) noteStamp(tr *track, a *arrival, dts Ticks) {
	h := &tr.stamps
	step, known, usual := dts.Since(h.last), h.known, h.usualStep
	h.known, h.last = true, dts
	if known && step > 0 && step <= denseStep {
		h.usualStep = step
	}
	c := in.witnessedBy(tr)
	if kind := tr.stream.Kind(); c == nil || kind.HasFrames() && !kind.IsMedia() { // subtitles come when they like
		return
	}
	c.hasStamps = true
	if margin := dts.Since(c.suspectPCR); c.suspect != nil && !c.known && margin >= 0 && margin <= usualMargin {
		in.believe(c, c.suspect)
		return
	}
	if !known {
		return
	}
	if step < 0 || step > 2*usual+suddenStep && (usual > 0 || step > denseStep) {
		c.leap, c.leapIndex = step, min(c.leapIndex, a.index)
		in.weighLeap(c)
	}
	if h.interval != c.interval {
		h.interval, h.covered = c.interval, 0
	}
	if step > 0 && step <= denseStep {
		h.covered += step
		c.covered = max(c.covered, h.covered)
	}
}

// weighLeap believes a suspect PCR if a time stamp has leapt as far as it has.
func (in *intake) weighLeap(c *clock) {
	if step := c.suspectPCR - c.pcr; c.suspect != nil && c.known && (c.leap-step).Abs() < step.Abs()/4 {
		in.believe(c, c.suspect)
	}
}

// witnessedBy returns the clock that a track's time stamps are on, as far as is known yet, or nil.
func (in *intake) witnessedBy(tr *track) *clock {
	present := func(c *clock) bool { return c != nil && c.present }
	switch listed := tr.listedClock(); {
	case present(tr.own) && (tr.own.hasSuspect || listed == nil):
		return tr.own
	case present(listed):
		return listed
	case present(in.reference):
		return in.reference
	case len(in.clocks) > 0:
		return in.clocks[0]
	}
	return nil
}

// changeSource says that the packets to come have nothing to do with those before.
func (in *intake) changeSource() {
	for _, c := range in.clocks {
		in.settle(c)
		c.intakeClock = intakeClock{}
	}
	in.clocks = in.clocks[:0]
	for _, tr := range in.tracks.all {
		tr.stamps = stampHistory{}
	}
	*in.pcrs.Push() = pcrRecord{verdict: newSource, place: in.taken + int64(in.pending.Len()), index: in.index}
}

// discard empties the queue and changes the source. It returns how many packets there were.
func (in *intake) discard() int {
	in.changeSource()
	n := in.pending.Len()
	in.taken += int64(n)
	in.pending.Truncate(0)
	in.pcrs.Truncate(0)
	in.changeSource()
	return n
}
