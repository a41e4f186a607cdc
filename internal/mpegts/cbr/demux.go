package cbr

import (
	"bytes"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/tstd"
)

const (
	// A packet with no decoding time that we can read is late this long after its source
	// time. Scrambled video is taken to have little margin; tables need none.
	scrambledGrace = 200 * millisecond
	untimedGrace   = second

	// A stream whose time stamps have run on in small steps is believed up to furthestAhead of its clock.
	furthestAhead = 30 * second
	// modelError is how far the decoder's clock is allowed to differ from our model of it.
	modelError = millisecond
	// A frame that is late in the source, or nearly, is wanted lateCushion before its deadline.
	lateCushion = 10 * millisecond
	// lateTolerance is how far a packet may miss its source time and still count as on it.
	lateTolerance = 5 * millisecond
)

// demux puts each packet that has a source time into its PID's lane, with the times at which it may and must leave.
type demux struct {
	timeline *timeline
	mux      *mux
	stats    *Stats
	advice   *advice
	shared   *lane // of the PIDs that have no track
	tables   programmeTables

	// cutIndex is where the latest source begins that is known to be another.
	cutIndex int64
	// live is set while packets come too late for any to be sent long before its source time.
	live bool
}

// admit takes a packet, its source time, and the record of its PCR or nil.
func (d *demux) admit(a *arrival, at Ticks, r *pcrRecord) {
	p := &a.packet
	tr := d.timeline.tracks.find(p.PID())
	if tr == nil && !p.TransportError() { // its PID may be wrong
		tr = d.trackFor(p.PID())
	}
	if tr == nil {
		d.push(d.shared, a, at, tstd.Window{Release: always})
		d.mux.commit(d.shared, d.shared.pushed())
		return
	}
	if !tr.seen {
		d.firstPacket(tr, p)
	}
	step, isDuplicate, ok := d.followCounter(tr, a)
	if r != nil {
		d.admitPCR(tr, r, at)
	}
	if !ok {
		d.stats.Incomplete++
		return
	}
	window := tstd.Window{Release: tr.stream.Release()}
	if !isDuplicate {
		window = d.model(tr, a, at)
	}
	l := tr.lane
	e := d.push(l, a, at, window)
	e.step = step
	if isDuplicate {
		e.flags |= duplicate
	}
	if tr.own != nil {
		// Its flag goes with the PCR that it speaks of. If that begins a time base, it is one of ours.
		e.packet.SetDiscontinuity(false)
		if r != nil && r.flagged && r.verdict == continues {
			e.flags |= flagsPCR
		}
	}
	if tr.tables != nil {
		d.readTables(tr, e)
		return
	}
	d.mux.commit(l, l.pushed())
	// A live frame may need all the pace that any edition of the standards allows.
	if l.urgent < d.mux.position() && d.live && l.newest.pace.Cost > d.mux.byTarget.cost && tr.stream.Hasten() {
		l.treat(tr.treatment(), false)
		l.unforced = l.pushed()
		d.mux.activate(l)
	}
}

func (d *demux) firstPacket(tr *track, p *mpegts.Packet) {
	tr.seen, tr.counter = true, p.Counter()
	if p.HasPayload() {
		tr.counter--
	}
	tr.sentCounter, tr.index = tr.counter, -1
	d.fixedRole(tr)
}

// followCounter returns how far a packet moves its PID's continuity counter in the output. That is as far as in the
// source, so that a decoder knows of any loss, but at a join the count goes on. ok is false for a part of a frame that a join has cut.
func (d *demux) followCounter(tr *track, a *arrival) (step uint8, isDuplicate, ok bool) {
	p, l := &a.packet, tr.lane
	step, usual := (p.Counter()-tr.counter)%16, uint8(0)
	if p.HasPayload() {
		usual = 1
	}
	isDuplicate = step < usual && l.entries.Len() > 0 && tr.index >= d.cutIndex && bytes.Equal(l.entries.Back().packet.Payload(), p.Payload())
	jumped := step != usual && !isDuplicate
	switch {
	case tr.index < d.cutIndex && d.cutIndex > 0, (jumped || l.ready < l.pushed()) && d.isJoined(tr, p):
		d.restartTrack(tr)
		step = usual
	case jumped && p.Discontinuity():
		tr.lose()
		step = usual
	case jumped && step != 0: // some sources never count
		tr.lose()
	}
	tr.index, tr.counter = a.index, p.Counter()
	if p.PayloadUnitStart() {
		tr.skipping = false
	}
	return step, isDuplicate, !tr.skipping || !p.HasPayload()
}

func (tr *track) lose() {
	tr.stream.Lose()
	tr.frame.missing = 0
	if tr.tables != nil {
		tr.tables.incoming.Reset()
	}
}

// model returns a packet's window in the decoder, and makes it wait for what it depends on.
func (d *demux) model(tr *track, a *arrival, at Ticks) tstd.Window {
	p, s := &a.packet, &tr.stream
	if !p.HasPayload() || p.TransportError() {
		return s.Put(p, 0, false)
	}
	if p.Scrambled() != tr.scrambled {
		tr.scrambled = p.Scrambled()
		tr.lane.treat(tr.treatment(), false)
	}
	var decode Ticks
	var stamped bool
	if p.PayloadUnitStart() {
		if s.Kind() == tstd.Data {
			tr.setKind(tstd.Guess(p))
		}
		decode, stamped = d.decodeTime(tr, p, at)
	}
	if tr.scrambled || len(tr.unlocks) > 0 {
		d.keepKeyOrder(tr, a)
	}
	if tr.programme != nil && (tr.scrambled || !s.Kind().HasFrames()) {
		// Time stamps that we cannot read are taken to be on the time base of the PCR before them.
		if base := d.baseOf(tr); base != tr.base && base != nil && base.admitted {
			d.enterBase(tr, base)
		}
	}
	tr.frame.follow(p, tr.lane.pushed())
	limits := s.Limits()
	window := s.Put(p, decode, stamped)
	if s.Limits() != limits {
		tr.lane.treat(tr.treatment(), true)
	}
	return window
}

// decodeTime returns the source time at which the frame that starts in a packet is decoded, if that can be believed.
func (d *demux) decodeTime(tr *track, p *mpegts.Packet, at Ticks) (decode Ticks, ok bool) {
	stamp, ok := p.DTS()
	kind := tr.stream.Kind()
	if !ok || !kind.HasFrames() {
		return 0, false
	}
	if kind.IsMedia() && (!tr.hasLead || !d.timeline.span.guessed) {
		tr.lead, tr.hasLead = stamp-at, true
	}
	// Around a discontinuity, streams cross to the new time base one by one.
	base := d.baseOf(tr)
	if base == nil {
		return 0, false
	}
	offUsual := func(b *timeBase) Ticks { return (b.timeOf(stamp, at) - at - tr.margin).Abs() }
	if base != tr.base && (tr.base == nil || offUsual(base) <= offUsual(tr.base) || offUsual(tr.base) > second) {
		d.enterBase(tr, base)
	}
	decode, tr.lastStamp = tr.base.timeOf(stamp, at), tr.lane.pushed()+1
	// Between PCRs that are far apart, the source time is itself that uncertain.
	span := d.timeline.span.end.time - d.timeline.span.from
	least, most := -sameClock-span, min(max(sameClock, tr.margin+denseStep), furthestAhead)+span
	if !kind.IsMedia() { // decoders show these on arrival if their stamps are unlikely, so many sources give any
		least, most = -suddenStep-span, span+min(tr.stream.Limits().MaxWait+usualMargin, sameClock)
	}
	if margin := decode - at; margin < least || margin > most {
		return 0, false
	}
	tr.margin = decode - at
	return decode, true
}

// push adds a packet to a lane, and works out its times.
func (d *demux) push(l *lane, a *arrival, at Ticks, w tstd.Window) *entry {
	m, tr := d.mux, l.track
	e := l.entries.Push()
	e.packet, e.flags, e.step, e.arrived, e.source, e.decode = a.packet, 0, 0, a.arrived, at, w.Decode
	m.queued++

	target, deadline := at, at+untimedGrace
	switch {
	case w.Timed:
		if e.flags = timed; l.newest.class == light {
			e.flags |= prompt
		}
		deadline = w.Decode - l.newest.pace.Drain() - modelError
		target = min(at, deadline-m.slot-m.guard()-lateCushion)
		tr.advance = at - target
	case tr != nil && tr.scrambled:
		deadline = at + scrambledGrace
	case tr != nil && tr.stream.Kind().HasFrames():
		target -= tr.advance
		deadline = max(at, w.Release) + untimedGrace
	}
	e.release = always
	if tr != nil && !m.software {
		e.release = d.fit(tr, w, target, deadline) + modelError
	}
	deadline -= m.slot // from here on it is the last time to start
	if position := m.position(); w.Timed && (d.live || deadline < position+maxEarly && d.timeline.onAir) {
		// A frame that is late in the source goes as soon as it can, but it may be seen too late to be in time.
		target, deadline = max(target, min(at, position)), max(deadline, at+lateTolerance+m.guard())
	}
	e.target, e.deadline = max(target, e.release), deadline
	d.advice.add(e, l.newest.early, d.live, 1+int32(a.dropped))
	return e
}

// forgetMisfits gives the streams that did not fit the decoder another chance, as the encoder may have been changed.
func (d *demux) forgetMisfits() {
	for _, m := range d.stats.Misfits {
		if tr := d.timeline.tracks.find(m.PID); tr != nil && m.Excess != tstd.None {
			tr.setKind(tr.stream.Kind())
		}
	}
	clear(d.stats.Misfits[:])
}

// fit returns a packet's release time. If no rate could keep its stream within the decoder's limits, those are raised.
func (d *demux) fit(tr *track, w tstd.Window, target, deadline Ticks) Ticks {
	l := tr.lane
	if w.Overlaps {
		l.unheld = l.pushed()
	}
	size := tr.stream.Limits().Size
	fits, excess := tr.stream.Check(target-l.newest.early, deadline-2*modelError)
	if fits {
		return w.Release
	}
	l.treat(tr.treatment(), false)
	l.unforced = l.pushed()
	if tr.stream.Limits().Size != size {
		l.unheld = l.pushed()
	}
	if excess != tstd.None {
		d.stats.noteMisfit(tr, excess, false)
	}
	return tr.stream.Release()
}
