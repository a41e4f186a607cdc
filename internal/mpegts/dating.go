package mpegts

import (
	"math"

	"evenflow/pacer"
)

const (
	// A frame with no DTS that we can read is late this long after its source
	// time. Scrambled video is taken to have little margin; tables need none.
	scrambledGrace = 200 * Millisecond
	untimedGrace   = Second

	// The offset of a clock other than the reference wanders, as its packets
	// are dated by another's PCRs. Beyond offsetJump it has broken.
	offsetJump = 500 * Millisecond
	// A PCR PID that appears after startTime continues the time base if it
	// agrees with the reference within startTime.
	startTime = 250 * Millisecond
)

// dating is the timeline's state where packets get their dates.
type dating struct {
	frontier      Ticks // the latest date given; dates never step back
	frontierIndex int64
	span          span

	marked     *track // whose mark was used last
	markDate   Ticks
	markIndex  int64
	marksSince Ticks // the date of this source's first mark
	lastStep   Ticks // between the last two marks, or 0
	lastCount  int64 // packets in that step
}

type datingTrack struct {
	anchored bool // offset is known
	offset   Ticks
	epoch    uint8
	base     Ticks // the offset at which this time base began
	drift    fit   // of the offset from base, in seconds, against dates
	pcr      Ticks
	pcrStep  Ticks

	clock       *track // whose time base its frames are on
	deadline    Ticks  // of the frame in progress
	timed       bool
	hasDTS      bool
	dtsToSource Ticks // a frame's DTS less its date, when last known
}

// span is a run of packets whose dates are settled, and rise evenly with their place.
type span struct {
	left      int
	from      Ticks
	fromIndex int64
	perPacket float64
	guessed   bool
}

// pressure says how long dating may wait for the next mark.
type pressure struct {
	// need is the date that the frontier must reach now, by guessing if need be.
	need Ticks
	// live, if set, dates packets by when they arrived.
	live *sendClock
	// slot is the output time that a packet takes.
	slot Ticks
}

const (
	noNeed  Ticks = math.MinInt64
	needAll Ticks = math.MaxInt64
)

// dateNext dates one more packet and returns it, or nil if that must wait.
func (t *timeline) dateNext(p *pressure) *entry {
	if t.dated == t.queue.Len() || t.span.left == 0 && !t.plan(p) {
		return nil
	}
	e := t.queue.At(t.dated)
	isMark := t.marks.Len() > 0 && t.place(*t.marks.At(0)) == t.dated
	t.dated++
	t.span.left--
	e.date = max(t.frontier, t.span.from+Ticks(float64(e.index-t.span.fromIndex)*t.span.perPacket+0.5))
	t.frontier, t.frontierIndex = e.date, e.index

	tr := t.tracks.find(e.packet.PID())
	switch {
	case tr == nil:
		e.offset, e.deadline = e.pcr-e.date, e.date+untimedGrace
		return e
	case isMark:
		t.marks.PopFront()
		t.dateMark(tr, e)
	case e.is(hasPCR):
		t.dateClock(tr, e, false)
	}
	t.dateFrame(tr, e)
	return e
}

// plan settles the next span, and reports false if it cannot yet.
func (t *timeline) plan(p *pressure) bool {
	next := t.queue.At(t.dated)
	forced := t.frontier < p.need && (p.live == nil || p.live.dateOnArrival(next.arrived) <= p.need)
	if t.marks.Len() == 0 {
		switch {
		case !forced:
			return false
		case p.live != nil:
			t.spanTo(t.dated, p.live.dateOnArrival(next.arrived), true)
		default:
			t.planUnmarked(t.queue.Len(), p.slot, needAll)
		}
		return true
	}

	place := t.place(*t.marks.At(0))
	mark := t.queue.At(place)
	clock := &t.tracks.find(mark.packet.PID()).dating
	if mark.is(undecided) {
		if !forced {
			return false
		}
		t.settle()
	}
	if clock.anchored && !mark.is(broken) {
		t.spanTo(place, mark.pcr-clock.offset, false)
		return true
	}
	if t.lastStep == 0 && place > t.dated && !t.borrowPace(mark) && !forced {
		return false
	}
	t.planBreak(place, p)
	return true
}

// borrowPace takes the pace of the packets before the first mark from those after it.
func (t *timeline) borrowPace(first *entry) bool {
	if t.marks.Len() < 2 {
		return false
	}
	if second := t.queue.At(t.place(*t.marks.At(1))); !second.is(broken|undecided) && second.packet.PID() == first.packet.PID() {
		t.lastStep, t.lastCount = second.pcr-first.pcr, second.index-first.index
	}
	return true
}

// planBreak plans up to a mark that starts a time base, and so says nothing of
// its own date. Live, it keeps its time of arrival; otherwise it follows straight on.
func (t *timeline) planBreak(place int, p *pressure) {
	onArrival := needAll
	if p.live != nil && t.marked != nil {
		if date := p.live.dateOnArrival(t.queue.At(place).arrived); date > t.frontier {
			onArrival = date
		}
	}
	switch {
	case place > t.dated:
		t.planUnmarked(place, p.slot, onArrival)
	case onArrival != needAll:
		t.spanTo(place, onArrival, true)
	default:
		t.planUnmarked(place+1, p.slot, needAll)
	}
}

// planUnmarked plans some of the packets before end, where no PCR follows, and
// dates none after limit. A short run keeps the last pace. A long one follows its
// frames' DTS or, lacking any, goes at the output's rate.
func (t *timeline) planUnmarked(end int, slot, limit Ticks) {
	last := t.queue.At(end - 1)
	if t.lastStep > 0 && last.index-t.markIndex <= 2*t.lastCount {
		pace := float64(t.lastStep) / float64(t.lastCount)
		t.spanTo(end-1, min(t.markDate+min(Ticks(pace*float64(last.index-t.markIndex)), t.lastStep), limit), true)
		return
	}
	for i := t.dated; i < end; i++ {
		e := t.queue.At(i)
		dts, ok := e.packet.DTS()
		if tr := t.tracks.find(e.packet.PID()); ok && tr != nil {
			date := t.frontier + slot*Ticks(i-t.dated+1)
			if step := (dts - tr.dating.dtsToSource).Since(t.frontier); tr.dating.hasDTS && e.is(hasDTS) && step.abs() < longestStep {
				date = t.frontier + step
			} else {
				tr.dating.hasDTS = false
			}
			t.spanTo(i, min(date, limit), true)
			return
		}
	}
	t.spanTo(end-1, min(t.frontier+slot*Ticks(end-t.dated), limit), true)
}

// spanTo settles the packets up to the given place, which gets the given date.
func (t *timeline) spanTo(place int, date Ticks, guessed bool) {
	t.span = span{
		left: place - t.dated + 1, from: t.frontier, fromIndex: t.frontierIndex, guessed: guessed,
		perPacket: float64(date-t.frontier) / float64(max(t.queue.At(place).index-t.frontierIndex, 1)),
	}
}

func (t *timeline) dateMark(tr *track, e *entry) {
	continues := tr.dating.anchored && !e.is(broken)
	t.dateClock(tr, e, true)
	date := e.pcr - tr.dating.offset // unlike e.date, not held back by an earlier guess
	if continues && t.marked == tr && date > t.markDate {
		t.lastStep, t.lastCount = date-t.markDate, e.index-t.markIndex
	}
	if t.marked == nil {
		t.marksSince = date
	}
	t.marked, t.markDate, t.markIndex = tr, date, e.index
}

// dateClock follows the offset of a PCR PID.
func (t *timeline) dateClock(tr *track, e *entry, isMark bool) {
	clock := &tr.dating
	seen, step := e.pcr-e.date, e.pcr-clock.pcr
	switch moved := (seen - clock.offset).abs(); {
	case !clock.anchored:
		if t.marked != nil && e.date-t.marksSince > startTime {
			if apart := seen.Since(t.marked.dating.offset); apart.abs() < startTime {
				seen -= apart
			} else {
				e.flags |= broken
			}
		}
		clock.begin(seen)
	case e.is(repeated):
	case e.is(broken), !isMark && (moved > offsetJump || moved > suddenStep && step-clock.pcrStep > suddenStep):
		e.flags |= broken
		clock.begin(seen)
	}
	if !e.is(repeated) {
		if isMark {
			seen = clock.offset
		}
		clock.drift.add(e.date.seconds(), (seen - clock.base).seconds())
		if !isMark {
			clock.offset = clock.offsetAt(e.date)
		}
		clock.pcr, clock.pcrStep = e.pcr, step
	}
	e.offset, e.epoch = clock.offset, clock.epoch
}

func (c *datingTrack) begin(offset Ticks) {
	c.anchored, c.offset, c.base, c.drift = true, offset, offset, fit{}
	c.epoch++
}

func (c *datingTrack) offsetAt(date Ticks) Ticks {
	return c.base + Ticks(math.Round(c.drift.at(date.seconds())*float64(Second)))
}

// dateFrame gives a packet the deadline of its frame.
func (t *timeline) dateFrame(tr *track, e *entry) {
	frame := &tr.dating
	if e.packet.PayloadUnitStart() {
		frame.timed = false
	}
	if dts, ok := e.packet.DTS(); ok {
		if !t.span.guessed || !frame.hasDTS {
			frame.hasDTS, frame.dtsToSource = true, dts-e.date
		}
		if margin, known := t.marginOf(tr, dts, e.date); known && e.is(hasDTS) {
			frame.timed, frame.deadline = true, e.date+margin
		}
	}
	switch {
	case e.packet.Scrambled():
		e.deadline = e.date + scrambledGrace
	case frame.timed && e.packet.HasPayload():
		e.flags |= timed
		e.deadline = frame.deadline
	default:
		e.deadline = e.date + untimedGrace
	}
}

// marginOf returns how far a DTS is ahead of its clock. That is the PID's own
// clock if it has one, or else the one nearest to the DTS.
func (t *timeline) marginOf(tr *track, dts, date Ticks) (margin Ticks, known bool) {
	on := func(clock *track) Ticks {
		if clock == nil || !clock.dating.anchored || clock != t.marked && date+clock.dating.offset-clock.dating.pcr > takeoverAfter {
			return sameClock
		}
		return dts.Since(date + clock.dating.offset)
	}
	for _, clock := range [...]*track{tr, tr.dating.clock} {
		if margin = on(clock); margin.abs() < sameClock {
			return margin, true
		}
	}
	margin = sameClock
	for i := range t.tracks.all {
		if m := on(&t.tracks.all[i]); m.abs() < margin.abs() {
			margin, tr.dating.clock = m, &t.tracks.all[i]
		}
	}
	return margin, margin.abs() < sameClock
}

// beginAt starts a new source at a date. Every queued packet must be dated.
func (t *timeline) beginAt(date Ticks) {
	t.frontier, t.frontierIndex = date, t.index
	t.marked, t.markDate, t.markIndex, t.lastStep = nil, date, t.index, 0
	for i := range t.tracks.all {
		frame := &t.tracks.all[i].dating
		frame.timed, frame.hasDTS, frame.clock = false, false, nil
	}
}

// packetBits is a packet's size, for rates.
const packetBits = 8 * PacketSize

// bitrateOf returns the rate of so many packets in so many ticks.
func bitrateOf(packets int64, t Ticks) pacer.Bitrate {
	return pacer.Bitrate(math.Round(float64(packets) * packetBits / t.seconds()))
}
