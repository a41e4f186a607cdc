package mpegts

import "evenflow/pacer"

const (
	// A forward PCR step over longestStep is a break whatever else is seen.
	longestStep = 10 * Second
	// A step that is suddenStep longer than the one before it may be a break.
	suddenStep = 100 * Millisecond
	// Another PCR PID becomes the reference once it has run alone for takeoverAfter.
	takeoverAfter = 250 * Millisecond
	// A stream witnesses a step if it had a frame in the witnessWindow before it.
	witnessWindow = Second
	// A DTS further than sameClock from a PCR is not on that PCR's clock.
	sameClock = 10 * Second
)

// intake is the timeline's state at the back of the queue.
type intake struct {
	reference *track
	interval  int64 // how many reference PCRs there have been
	doubt     doubt
	// lossy is set if packets may be lost on the way here, and arrive on time.
	lossy bool
	// fresh is set until the first PCR from a new source.
	fresh bool
}

type intakeTrack struct {
	hasPCR, flagged bool
	pcr, pcrStep    Ticks // pcr is unwrapped
	pcrArrived      pacer.Time
	firstInterval   int64 // of its first PCR
	pcrInterval     int64 // of its last
	alone           Ticks // how long its clock has run within that interval
	aloneSteps      int

	hasDTS       bool
	dts, dtsStep Ticks
	dtsInterval  int64
	dtsClock     Ticks // the reference's PCR when dts came
	surprise     Ticks // the most by which a DTS step outgrew the one before, in dtsInterval
	witness      bool  // has yet to speak on the doubt
}

// doubt is a forward PCR step with no flag. It is a break if the DTS of every
// stream jumps with it. Otherwise PCRs are just sparse there.
type doubt struct {
	mark      *entry
	excess    Ticks
	witnesses int
	jumped    bool
}

// push queues a packet. The queue must have room.
func (t *timeline) push(now pacer.Time, p *Packet) {
	e := t.queue.Push()
	e.packet, e.flags, e.index, e.arrived = *p, 0, t.index, now
	t.index++

	pcr, carriesPCR := p.PCR()
	dts, carriesDTS := p.DTS()
	if carriesPCR {
		e.flags, e.pcr = hasPCR, pcr
	}
	tr := t.tracks.find(p.PID())
	if tr == nil && (carriesPCR || carriesDTS || p.Scrambled() && !p.TransportError()) {
		tr = t.tracks.add(p.PID())
	}
	if tr == nil {
		return
	}
	if p.Discontinuity() {
		tr.intake.flagged = true // it speaks of the PID's next PCR, in this packet or a later one
	}
	if carriesPCR {
		t.notePCR(tr, e)
	}
	if carriesDTS {
		t.noteDTS(&tr.intake, e, dts)
	}
}

func (t *timeline) notePCR(tr *track, e *entry) {
	in := &tr.intake
	var step Ticks
	if !in.hasPCR {
		in.hasPCR, in.pcr, in.firstInterval = true, e.pcr, t.interval
		in.flagged = in.flagged || t.fresh
	} else if step = e.pcr.Since(in.pcr); step == 0 && !in.flagged {
		e.flags |= repeated
		return
	}
	in.pcr += step
	e.pcr = in.pcr
	if in.flagged || step < 0 || step > longestStep {
		e.flags |= broken
		step = 0
	}
	if t.fresh {
		e.flags |= succeeds
		t.fresh = false
	}

	if t.reference == nil || t.reference == tr {
		t.reference = tr
		t.addMark(t.queue.Len() - 1)
		t.suspect(e, step)
		t.interval++
	} else {
		t.challenge(tr, e, step)
	}
	in.flagged, in.pcrArrived = false, e.arrived
	if step > 0 {
		in.pcrStep = step
	}
}

func (t *timeline) addMark(place int) {
	if t.marks.Free() > 0 {
		*t.marks.Push() = t.taken + int64(place)
	}
}

// suspect opens a doubt if the reference's step is sudden.
func (t *timeline) suspect(e *entry, step Ticks) {
	in := &t.reference.intake
	excess := step - in.pcrStep
	if excess <= suddenStep {
		return
	}
	if t.lossy && (ticksIn(e.arrived.Sub(in.pcrArrived))-step).abs() < excess/2 {
		return // that much time did pass: packets were lost
	}
	t.settle()
	t.doubt = doubt{mark: e, excess: excess}
	before := in.pcr - step
	for i := range t.tracks.all {
		w := &t.tracks.all[i].intake
		if w.dtsInterval != t.interval {
			w.surprise = 0
		}
		w.witness = w.dtsStep > 0 && w.dtsStep <= witnessWindow && before-w.dtsClock <= witnessWindow &&
			w.dts.Since(before).abs() < sameClock+step
		if w.witness {
			t.doubt.witnesses++
		}
	}
	e.flags |= undecided
	if t.doubt.witnesses == 0 {
		t.settle()
	}
}

// settle closes the doubt, if there is one, on what has been heard so far.
func (t *timeline) settle() {
	if e := t.doubt.mark; e != nil {
		if e.flags &^= undecided; t.doubt.jumped {
			e.flags |= broken
		}
	}
	t.doubt = doubt{}
}

func (t *timeline) noteDTS(in *intakeTrack, e *entry, dts Ticks) {
	step := dts.Since(in.dts)
	testifies := in.witness && t.doubt.mark != nil
	if in.dtsInterval != t.interval && !testifies {
		in.surprise = 0
	}
	if in.hasDTS && in.dtsStep > 0 {
		in.surprise = max(in.surprise, step-in.dtsStep)
	}
	// A frame right after a jump may come before the PCR of its time base.
	if !in.hasDTS || step >= 0 && step < in.dtsStep+Second {
		e.flags |= hasDTS
	}
	if testifies {
		t.doubt.jumped = in.surprise > t.doubt.excess/2
		if t.doubt.witnesses--; t.doubt.witnesses == 0 || !t.doubt.jumped {
			t.settle()
		}
	}
	if in.hasDTS && step > 0 {
		in.dtsStep = step
	}
	in.hasDTS, in.witness, in.dts, in.dtsInterval = true, false, dts, t.interval
	if t.reference != nil {
		in.dtsClock = t.reference.intake.pcr
	}
}

// challenge makes another PCR PID the reference if the present one has stopped, or is much sparser.
func (t *timeline) challenge(tr *track, e *entry, step Ticks) {
	in, old := &tr.intake, &t.reference.intake
	if in.pcrInterval != t.interval {
		in.pcrInterval, in.alone, in.aloneSteps = t.interval, 0, 0
		return
	}
	in.alone += step
	in.aloneSteps++
	if in.alone < takeoverAfter || in.aloneSteps < 2 && in.alone < 2*old.pcrStep {
		return
	}
	if in.firstInterval == t.interval && old.pcrStep > 0 {
		e.flags |= succeeds // it began where the other ended: the PCR has changed PID
	}
	t.settle()
	t.reference = tr
	t.interval++
	from := t.dated + t.span.left
	if t.marks.Len() > 0 {
		from = max(from, t.place(*t.marks.Back())+1)
	}
	for i := from; i < t.queue.Len(); i++ {
		if earlier := t.queue.At(i); earlier.is(hasPCR) && !earlier.is(repeated) && earlier.packet.PID() == tr.pid {
			t.addMark(i)
		}
	}
}

// breakClocks makes the next PCR on every PID start a new time base.
func (t *timeline) breakClocks() {
	for i := range t.tracks.all {
		t.tracks.all[i].intake.flagged = true
	}
}

// changeSource prepares for packets that may have nothing to do with the last.
func (t *timeline) changeSource() {
	t.settle()
	t.breakClocks()
	t.reference, t.fresh = nil, true
}
