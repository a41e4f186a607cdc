package cbr

import (
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

const (
	// Another clock becomes the reference once it has run for takeoverAfter without a PCR of the present one.
	takeoverAfter = 250 * millisecond
	// longestScan is how many PCRs may wait for a decision.
	longestScan = 1024
)

// timeline gives each pending packet its source time, on a scale that runs on across discontinuities.
//
// Packets between two PCRs of the reference clock are timed by their place. Each time base has an offset from
// that scale. If the reference stops or jumps, another clock takes over. If there is none, see join.go.
type timeline struct {
	intake

	frontier      Ticks // the source time of the last packet to get one
	frontierIndex int64
	span          span
	scans         int64

	// The reference's last PCR, and the step that led to it.
	anchor    reading
	lastStep  Ticks
	lastCount int64

	// sources and joins count the sources that have started, and the times that the timeline has been joined to a new time base.
	sources, joins int64
	// onAir is set while the output is running.
	onAir bool
	// lastJoin is where the latest source begins. Packets before it were of another.
	lastJoin seam
	upcoming []*timeBase // whose first packets have no time yet
}

// seam is a place in the source where its time base changes.
type seam struct {
	index int64
	// mayBeLoss is set if the clock only skipped ahead a little, as it does where a recording has lost packets.
	mayBeLoss bool
}

// reading is a packet whose source time a PCR gives.
type reading struct {
	time    Ticks
	index   int64
	arrived pacer.Time
}

// span is a run of pending packets whose source times are settled. They rise evenly with the index, up to end.
type span struct {
	left      int
	from      Ticks
	perPacket float64
	end       reading
	// guessed is set unless end has a PCR of the reference. byArrival is set if packets are as far before end as they came.
	guessed, byArrival bool
	// regular is set if it ends a step of the reference. step and count are then of all that step, and else of the span.
	regular bool
	step    Ticks
	count   int64
}

// timeOf returns the source time of one of the span's packets.
func (s *span) timeOf(a *arrival) Ticks {
	if s.byArrival {
		return max(min(s.end.time-mpegts.TicksIn(s.end.arrived.Sub(a.arrived)), s.end.time), s.from)
	}
	return max(s.end.time-Ticks(float64(s.end.index-a.index)*s.perPacket+0.5), s.from)
}

// urgency says how long packets may wait for a PCR to time them, and how they are timed without one.
type urgency struct {
	// forced is set if the oldest packet can wait no longer, and final if no more will come.
	forced, final bool
	// live is set if the source has a clock of its own. now is then the source time of a packet that comes at arrived.
	live    bool
	now     Ticks
	arrived pacer.Time
	// slot is the time that a packet takes in the output. If exact is set, it took the same in the source.
	slot  float64
	exact bool
}

// onArrival returns the source time that a packet has if it came on time.
func (u *urgency) onArrival(arrived pacer.Time) Ticks {
	return u.now + mpegts.TicksIn(arrived.Sub(u.arrived))
}

// scanClock is what one look through the pending PCRs has found of a clock.
type scanClock struct {
	id     int64
	first  *pcrRecord // the first that continues its time base
	broken bool
}

// next takes the oldest packet of the span, with its source time and the record of its PCR or nil.
// They are valid until the next push.
func (t *timeline) next() (a *arrival, at Ticks, r *pcrRecord) {
	a, s := t.pending.At(0), &t.span
	t.frontier, t.frontierIndex = s.timeOf(a), a.index
	if t.pcrs.Len() > 0 && t.pcrs.At(0).place == t.taken && t.pcrs.At(0).clock != nil {
		r = t.pcrs.At(0)
		t.pcrs.PopFront()
	}
	if len(t.upcoming) > 0 {
		t.enterBases(a.index)
	}
	t.pending.PopFront()
	t.taken++
	s.left--
	return a, t.frontier, r
}

// enterBases puts into use the time bases that a packet may be on.
func (t *timeline) enterBases(index int64) {
	t.upcoming = slices.DeleteFunc(t.upcoming, func(b *timeBase) bool {
		if b.from <= index {
			b.clock.base = b
		}
		return b.from <= index
	})
}

// startsSource takes the mark of a new source, if one starts with the oldest pending packet.
func (t *timeline) startsSource() bool {
	if t.pcrs.Len() == 0 || t.pcrs.At(0).verdict != newSource || t.pcrs.At(0).place != t.taken {
		return false
	}
	t.sources++
	t.lastJoin = seam{index: t.pcrs.At(0).index}
	t.pcrs.PopFront()
	t.reference, t.lastStep = nil, 0
	t.frontierIndex = t.lastJoin.index - 1
	return true
}

// plan settles the next span, and reports false if it cannot yet. There must be a pending packet.
func (t *timeline) plan(u *urgency) bool {
	end, join, sourceEnd := t.scan(u)
	if end == nil && join == nil && (u.forced || sourceEnd != nil || t.pcrs.Len() > longestScan) {
		if u.forced && u.live && !u.final { // later packets can wait a little longer
			t.settleUpTo(t.pending.At(t.countArrivedFirst(t.pending.Len()) - 1).index)
		} else {
			t.settleUpTo(noIndex)
		}
		u.forced = true
		end, join, sourceEnd = t.scan(u)
	}
	switch {
	case end != nil:
		if !u.forced && slices.ContainsFunc(t.clocks, func(c *clock) bool { return c.unsettledFrom() <= end.index }) {
			return false
		}
		t.settleUpTo(end.index)
		t.spanToPCR(end, u)
	case join != nil:
		t.settleUpTo(join.index)
		t.planJoin(join, u)
	case !u.forced:
		return false
	case sourceEnd != nil:
		t.guess(int(sourceEnd.place-t.taken), u, false)
	default:
		t.guess(t.pending.Len(), u, false)
	}
	t.openBases()
	return true
}

func (t *timeline) settleUpTo(index int64) {
	for _, c := range t.clocks {
		if c.unsettledFrom() <= index {
			t.settle(c)
		}
	}
}

// scan looks through the pending PCRs for one to time packets by, or else for one at which the timeline has to be joined.
func (t *timeline) scan(u *urgency) (end, join, sourceEnd *pcrRecord) {
	t.scans++
	var other, broken *pcrRecord // the first of another clock that runs on, and the reference's discontinuity
	joinSeen := false
	for i := 0; i < min(t.pcrs.Len(), longestScan) && sourceEnd == nil && !joinSeen; i++ {
		r := t.pcrs.At(i)
		if r.verdict == newSource {
			sourceEnd = r
			break
		}
		c := r.clock
		if c.scan.id != t.scans {
			c.scan = scanClock{id: t.scans}
		}
		switch {
		case r.verdict == suspect, r.verdict == ignored:
		case r.verdict == begins && r.base == nil && !c.scan.broken:
			c.scan.broken = true
			if c == t.reference {
				join, broken = r, r
			} else if join == nil {
				join = r
			}
			joinSeen = join == r && t.mayJoinAtOnce(r, u)
		case c.scan.broken:
			joinSeen = join.clock == c && (r.verdict == begins || r.pcr-join.pcr >= joinView(u))
		case c == t.reference:
			return r, nil, nil
		case t.reference != nil:
			if c.scan.first == nil {
				c.scan.first = r
			}
			if other == nil {
				other = r
			}
			if broken != nil || r != c.scan.first && t.timeOf(r)-t.anchor.time > takeoverAfter {
				return c.scan.first, nil, nil
			}
		}
	}
	switch {
	case joinSeen && other == nil, (joinSeen || u.forced) && broken != nil:
		return nil, join, sourceEnd
	case (joinSeen || u.forced) && other != nil:
		return other, nil, nil
	case u.forced:
		return nil, join, sourceEnd
	}
	return nil, nil, sourceEnd
}

// timeOf returns the source time of a PCR whose time base has an offset.
func (t *timeline) timeOf(r *pcrRecord) Ticks {
	base := r.base
	if base == nil {
		base = r.clock.base
	}
	for _, b := range t.upcoming {
		if b.clock == r.clock && b.at <= r.index {
			base = b
		} else if b.clock == r.clock {
			break
		}
	}
	return base.timeOf(r.pcr, t.frontier)
}

// spanToPCR plans up to a PCR, whose clock is the reference from then on.
func (t *timeline) spanToPCR(r *pcrRecord, u *urgency) {
	end := reading{t.timeOf(r), r.index, r.arrived}
	t.spanTo(int(r.place-t.taken), end)
	s := &t.span
	s.regular, s.byArrival = r.clock == t.reference, r.afterGap && u.live && !u.exact
	if s.regular {
		s.step, s.count = end.time-t.anchor.time, end.index-t.anchor.index
	}
	if s.regular && s.step > 0 && !r.afterGap {
		t.lastStep, t.lastCount = s.step, s.count
	}
	t.reference, t.anchor = r.clock, end
}

// spanTo plans the pending packets up to the one in the given place, which is end.
func (t *timeline) spanTo(place int, end reading) {
	from := min(t.frontier, end.time) // a guess may have gone too far
	step, count := end.time-from, end.index-t.frontierIndex
	t.span = span{left: place + 1, from: from, end: end, step: step, count: count, perPacket: float64(step) / float64(max(count, 1))}
}

// guessTo is spanTo for a packet with no PCR to go by.
func (t *timeline) guessTo(place int, at Ticks) {
	a := t.pending.At(place)
	t.spanTo(place, reading{max(at, t.frontier), a.index, a.arrived})
	t.span.guessed = true
}

// guess plans some of the first count packets, which no PCR follows. A live source's are timed by their arrival. Of
// a file's, a short run keeps the last pace, and a long one follows its time stamps or, lacking any, its bytes.
func (t *timeline) guess(count int, u *urgency, beforeJoin bool) {
	first, last := t.pending.At(0), t.pending.At(count-1)
	byBytes := func(a *arrival) Ticks { return t.frontier + Ticks(u.slot*float64(a.index-t.frontierIndex)) }
	switch {
	case u.exact:
		if u.live {
			count = t.countArrivedFirst(count)
		}
		t.guessTo(count-1, byBytes(t.pending.At(count-1)))
		return
	case u.live:
		at := u.onArrival(first.arrived)
		if late := t.anchor.time + mpegts.TicksIn(first.arrived.Sub(t.anchor.arrived)); t.reference != nil && (!beforeJoin || late < at) {
			at = late
		}
		t.guessTo(t.countArrivedFirst(count)-1, at)
		t.span.byArrival = true
		return
	case t.lastStep > 0 && last.index-t.anchor.index <= 2*t.lastCount:
		t.guessTo(count-1, t.anchor.time+min(t.lastStep*Ticks(last.index-t.anchor.index)/Ticks(t.lastCount), t.lastStep))
		return
	}
	place, tr := t.findStamp(count)
	if tr == nil {
		t.guessTo(count-1, byBytes(last))
		return
	}
	a, longest := t.pending.At(place), sameClock
	if tr.stamps.usualStep == 0 {
		longest = longestGap
	}
	dts, _ := a.packet.DTS()
	step := (dts - tr.lead).Since(t.frontier)
	if tr.hasLead = tr.hasLead && step > -denseStep && step < longest; tr.hasLead {
		t.guessTo(place, t.frontier+step)
	} else {
		t.guessTo(place, byBytes(a))
	}
}

// countArrivedFirst returns how many of the first count pending packets came together with the oldest.
func (t *timeline) countArrivedFirst(count int) (n int) {
	for n < count && t.pending.At(n).arrived == t.pending.At(0).arrived {
		n++
	}
	return n
}

// findStamp returns the place and the track of the first time stamp among so many pending packets. One
// of video soon after it is preferred, as audio is often sent in lumps, above all at the end of a file.
func (t *timeline) findStamp(count int) (place int, found *track) {
	const soon = 256
	for i := 0; i < count && (found == nil || i < place+soon); i++ {
		p := &t.pending.At(i).packet
		if _, ok := p.DTS(); !ok {
			continue
		}
		switch tr := t.tracks.find(p.PID()); {
		case tr != nil && tr.stream.Kind().IsVideo():
			return i, tr
		case found == nil:
			place, found = i, tr
		}
	}
	if count < place+soon && t.reference != nil && t.reference.track.stream.Kind().IsVideo() {
		return 0, nil
	}
	return place, found
}

// openBases gives an offset to each time base that begins within the span, while the timeline runs on.
func (t *timeline) openBases() {
	s := &t.span
	for i := 0; i < t.pcrs.Len() && i < longestScan && t.pcrs.At(i).verdict != newSource; i++ {
		r := t.pcrs.At(i)
		if r.verdict != begins || r.base != nil || r.from > s.end.index || s.guessed && r.index > s.end.index {
			continue
		}
		beyond := min(Ticks(float64(r.index-s.end.index)*s.perPacket), suddenStep)
		at := max(s.end.time+beyond, s.from)
		if old := r.clock.base; old != nil && old.at >= t.lastJoin.index && !r.flagged && (old.timeOf(r.pcr, at)-at).Abs() < suddenStep {
			r.verdict = continues // the other clocks show that so much time did pass
			continue
		}
		t.open(r, at)
	}
}

// open makes the time base that a PCR with the given source time begins.
func (t *timeline) open(r *pcrRecord, at Ticks) *timeBase {
	c := r.clock
	c.begun++
	// Clocks that are there from the start of the output need no flag.
	flagged := c.begun > 1 || t.joins > 0 && (t.reference == nil || t.lastJoin.index > 0 || at > second)
	r.base = &timeBase{clock: c, from: r.from, at: r.index, mayBeLoss: r.mayBeLoss, ordinal: c.begun, flagged: flagged, offset: r.pcr - at, since: at}
	t.upcoming = append(t.upcoming, r.base)
	return r.base
}

// discard gives up all pending packets, and returns how many they were. The next source starts no sooner than at.
func (t *timeline) discard(at Ticks) int {
	for _, tr := range t.tracks.all {
		if c := tr.own; c != nil {
			c.base, c.begun = nil, c.starts.pushed()
		}
	}
	t.span.left, t.upcoming, t.frontier = 0, t.upcoming[:0], at
	return t.intake.discard()
}
