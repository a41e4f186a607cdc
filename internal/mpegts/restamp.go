package mpegts

import (
	"math"
	"slices"
)

const (
	// maxClocks is how many PCR PIDs get PCRs inserted.
	maxClocks = 64

	// A clock keeps its frequency, and so its PCRs stay on one straight line,
	// until it is heldError seconds from its source. Then it drifts toward the
	// source, faster the further off it is.
	heldError   = 0.001
	gentleError = 0.005
	gentleDrift = 0.02e-6
)

// outputTrack is a PID's state as its packets leave.
type outputTrack struct {
	counter uint8
	late    bool // the latest packet missed both its deadline and its source time

	// Its PCR is the output's position plus base, phase and frequency times the time since.
	running   bool
	base      Ticks
	phase     float64
	frequency float64
	since     Ticks
	lastPCR   Ticks // the position of its last PCR, ours or the source's
}

func (o *outputTrack) pcrAt(position Ticks) Ticks {
	return position + o.base + Ticks(math.Round(o.phase+o.frequency*float64(position-o.since)))
}

// restamp gives a source PCR the value of its place in the output.
func (m *mux) restamp(tr *track, e *entry, p *Packet) {
	if e.is(broken) {
		p[5] |= discontinuityFlag
		m.stats.Breaks++
	}
	if tr == nil {
		p.setPCR(m.position + e.offset)
		return
	}
	m.keepClocks(tr, e)
	out, source := &tr.output, &tr.dating
	// Dating is ahead of us, and has more to go on, unless it is past a later break.
	current := e.epoch == source.epoch
	switch {
	case e.is(broken) || !out.running:
		out.running, out.base, out.phase, out.frequency = true, e.offset, 0, 0
		if current {
			out.base, out.frequency = source.offsetAt(m.position), source.drift.slope()
		}
	default:
		elapsed := m.position - out.since
		out.phase += out.frequency * float64(elapsed)
		off := ((source.offsetAt(m.position) - out.base).seconds() - out.phase/float64(Second))
		if current && math.Abs(off) > heldError {
			drift := min(gentleDrift*max(1, off*off/(gentleError*gentleError)), seekingDrift)
			out.frequency += clamp(aim(source.drift.slope(), off, drift)-out.frequency, drift*elapsed.seconds())
		}
	}
	out.since = m.position
	p.setPCR(out.pcrAt(m.position))
	m.notePCR(tr)
}

// keepClocks keeps the list of PIDs that get PCRs inserted. One leaves it when
// another replaces it, or has outlived it.
func (m *mux) keepClocks(tr *track, e *entry) {
	m.clocks = slices.DeleteFunc(m.clocks, func(other *track) bool {
		return other != tr && (e.is(succeeds) || m.position-other.output.since > longestStep+Second)
	})
	if len(m.clocks) < maxClocks && !slices.Contains(m.clocks, tr) {
		m.clocks = append(m.clocks, tr)
	}
}

// notePCR finds whose PCR is next due.
func (m *mux) notePCR(tr *track) {
	tr.output.lastPCR = m.position
	m.stalest = tr
	for _, other := range m.clocks {
		if other.output.lastPCR < m.stalest.output.lastPCR {
			m.stalest = other
		}
	}
	m.pcrDue = m.stalest.output.lastPCR + m.pcrPeriod(len(m.clocks))
}
