package cbr

import "evenflow/internal/mpegts"

// follow takes a track's next packet with a payload, which will have the given place in its lane.
func (f *openFrame) follow(p *mpegts.Packet, place int64) {
	if p.PayloadUnitStart() {
		f.first, f.missing, f.padsFrames = place, 0, f.stuffed
		if pes, ok := p.PES(); ok {
			f.missing, f.padsFrames = pes.Size, f.padsFrames && pes.Size == 0
		}
	}
	f.missing, f.stuffed = max(f.missing-len(p.Payload()), 0), p.Stuffed()
}

// unfinished reports whether the frame is known to lack its end. Video often gives no length. Its last packet then shows
// that more was to come by being full. One whole frame in 184 ends so too, so that counts only if the source was cut off.
func (f *openFrame) unfinished(cutOff bool) bool {
	return f.missing > 0 || cutOff && f.padsFrames && !f.stuffed
}

// endSource withdraws the frames and sections that the end of a source has left unfinished.
func (d *demux) endSource(cutOff bool) {
	for _, tr := range d.timeline.tracks.all {
		cutOff = cutOff || tr.frame.missing > 0 && tr.stream.Kind().IsMedia()
	}
	for _, tr := range d.timeline.tracks.all {
		d.closeFrame(tr, cutOff)
	}
}

// closeFrame withdraws a track's last frame or section if it is unfinished, unless some of it has left already.
func (d *demux) closeFrame(tr *track, cutOff bool) {
	l := tr.lane
	from := l.ready
	if tr.stream.Kind().HasFrames() && tr.frame.unfinished(cutOff) && tr.frame.first >= l.left {
		from = tr.frame.first
	}
	for place := from; place < l.pushed(); place++ {
		if !l.at(place).is(withdrawn) {
			d.mux.withdraw(l, place)
			d.stats.Incomplete++
		}
	}
	tr.frame = openFrame{}
	tr.lose()
	d.mux.commit(l, l.pushed())
}

// restartTrack says that a track's next packet is the first from another source.
func (d *demux) restartTrack(tr *track) {
	d.closeFrame(tr, false)
	tr.skipping = tr.stream.Kind().HasFrames() || tr.tables != nil
	tr.base, tr.hasLead, tr.advance = nil, false, 0
}

// holdCutFrames keeps back each frame that a silence of the input has cut, unless some of it has left. It goes whole if the
// rest comes, and is withdrawn if another source does.
func (d *demux) holdCutFrames(silence Ticks) {
	m := d.mux
	for i := len(m.lanes) - 1; i >= 0 && m.pauses == 0; i-- { // activate may remove the lane
		l, tr := m.lanes[i], m.lanes[i].track
		if tr == nil || tr.frame.first < l.left || tr.frame.first >= l.ready || tr.index < d.timeline.lastJoin.index {
			continue
		}
		if step := tr.stamps.usualStep; step > 0 && silence > 2*step && tr.frame.unfinished(true) && l.at(tr.frame.first).is(timed) {
			m.uncommit(l, tr.frame.first)
		}
	}
}

// flush settles what has been kept back, as nothing more will come. Frames are withdrawn, and sections go if anything still can.
func (d *demux) flush(sending bool) {
	for _, tr := range d.timeline.tracks.all {
		switch l := tr.lane; {
		case l.ready == l.pushed():
		case sending && tr.tables != nil:
			tr.lose()
			d.mux.commit(l, l.pushed())
		default:
			d.closeFrame(tr, false)
		}
	}
}

// cut gives up each lane's frames from a source time on, and returns when the decoder will be done with the rest.
func (d *demux) cut(from Ticks) (end Ticks) {
	m := d.mux
	m.byTarget.clear()
	m.byDeadline.clear()
	end = from
	lanes := []*lane{d.shared}
	for _, tr := range d.timeline.tracks.all {
		if lanes = append(lanes, tr.lane); tr.own != nil {
			lanes = append(lanes, tr.own.starts)
		}
	}
	for _, l := range lanes {
		end = max(end, d.cutLane(l, from))
	}
	for _, l := range lanes {
		for l.waits.Len() > 0 && l.waits.Back().from >= l.pushed() {
			l.waits.Truncate(l.waits.Len() - 1)
		}
		for i := range l.waits.Len() {
			w := l.waits.At(i)
			w.count = min(w.count, w.on.pushed())
		}
		m.activate(l)
	}
	d.stats.Discarded += uint64(m.queued)
	m.queued, m.pauses = 0, 0
	for _, l := range lanes {
		d.recount(l)
	}
	d.stats.Discarded -= uint64(m.queued)
	return end
}

// cutLane keeps a lane's entries up to the first frame from a source time on, and returns the last decoding time among them.
func (d *demux) cutLane(l *lane, from Ticks) (end Ticks) {
	end, place := always, l.left
	for ; place < l.ready; place++ {
		e := l.at(place)
		if e.source >= from && (from == always || e.packet.PayloadUnitStart() || !e.is(timed) || e.source >= from+maxEarly) {
			break
		}
		if d.mux.count(e); e.is(timed) {
			end = max(end, e.decode)
		}
	}
	if tr := l.track; tr != nil {
		if place < l.pushed() {
			tr.frame = openFrame{}
		}
		tr.stream.Empty()
		tr.lose()
		tr.lastStamp, tr.lastScrambled = min(tr.lastStamp, place), min(tr.lastScrambled, place)
	}
	l.unready(place)
	for i := range l.older {
		l.older[i].end = min(l.older[i].end, place)
	}
	l.entries.Truncate(int(place - l.left))
	l.unheld, l.unforced = min(l.unheld, place), min(l.unforced, place)
	return end
}

// recount adds what is left in a lane to the mux's counts.
func (d *demux) recount(l *lane) {
	if c := l.clock; c != nil {
		c.bases = c.bases[:l.entries.Len()]
		for _, b := range c.bases {
			if b.alone {
				d.mux.pauses++
			}
		}
		return
	}
	for i := range l.entries.Len() {
		if !l.entries.At(i).is(withdrawn) {
			d.mux.queued++
		}
	}
}
