package cbr

import "evenflow/internal/mpegts"

// The discontinuity_indicator is set on the first PCR of a time base. No time stamp of the new time base may come
// before that, and none of the old after it (ISO/IEC 13818-1, 2.4.3.5). That PCR is one of ours, in a lane of its
// clock's. It waits for the old time stamps of each stream, and the new ones wait for it.

// listedClock returns the clock that a track's PMT names, or nil.
func (tr *track) listedClock() *clock {
	if tr.programme == nil || tr.programme.pcr == nil {
		return nil
	}
	return tr.programme.pcr.own
}

// baseOf returns the newest time base that a track's packets may be on, or nil.
func (d *demux) baseOf(tr *track) *timeBase {
	for _, c := range [...]*clock{tr.listedClock(), tr.own, d.timeline.reference} {
		if c != nil && c.base != nil && c.base.at >= d.cutIndex {
			return c.base
		}
	}
	return nil
}

// seamOf returns the latest discontinuity that a track has had a part in, or is about to.
func (d *demux) seamOf(tr *track) seam {
	if base := d.baseOf(tr); base != nil && base.flagged && base.at > d.timeline.lastJoin.index {
		return seam{base.at, base.mayBeLoss}
	}
	return d.timeline.lastJoin
}

// isJoined reports whether a track's next packet, which may not go on from its last, is the first from another source.
// Where that cannot be told from loss, it is so only between two whole frames.
func (d *demux) isJoined(tr *track, p *mpegts.Packet) bool {
	s := d.seamOf(tr)
	return tr.index < s.index && (!s.mayBeLoss || p.PayloadUnitStart() && !tr.frame.unfinished(true))
}

// enterBase says that a track's packets are on another time base from the next one on.
func (d *demux) enterBase(tr *track, base *timeBase) {
	starts := base.clock.starts
	if !base.admitted {
		starts.waitFor(tr.lane, tr.oldPackets(base))
	}
	tr.lane.waitFor(starts, base.ordinal)
	tr.base = base
}

// oldPackets returns how many of a track's packets have to leave before a new time base begins. If the
// output may pause there, that is all so far. Otherwise the rest of the last frame can follow.
func (tr *track) oldPackets(base *timeBase) int64 {
	if base.alone || tr.scrambled || !tr.stream.Kind().HasFrames() {
		return tr.lane.ready
	}
	return tr.lastStamp
}

// admitPCR takes a PCR of the source, before its packet goes into a lane.
func (d *demux) admitPCR(tr *track, r *pcrRecord, at Ticks) {
	c, base := r.clock, r.base
	if base == nil {
		if r.verdict == continues && c.base != nil && c.base.admitted && !d.timeline.span.guessed {
			c.base.drift.Add(at.Seconds(), r.pcr.Since(at+c.base.offset).Seconds())
		}
		return
	}
	d.enterBase(tr, base)
	for _, other := range d.timeline.tracks.all {
		ofProgramme := other.base != nil && other.base.clock == c || tr.programme != nil && other == tr.programme.pmt
		if other.base != base && (base.alone || ofProgramme) {
			c.starts.waitFor(other.lane, other.oldPackets(base))
		}
	}
	base.admitted, c.bases = true, append(c.bases, base)
	if base.alone {
		d.mux.pauses++
	}
	*c.starts.entries.Push() = entry{source: at, release: always, target: at, deadline: at + untimedGrace}
	d.mux.commit(c.starts, c.starts.pushed())
}
