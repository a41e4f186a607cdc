package cbr

import "evenflow/internal/mpegts/tstd"

// A frame that waits for a discontinuity needs at least leastWindow to be sent in, at any rate.
const leastWindow = 20 * millisecond

// judge keeps count of delays, margins and late frames as a packet of the source leaves.
func (m *mux) judge(l *lane, e *entry) {
	position, s := m.position(), m.stats
	// What a packet waits for the decoder's sake, or for a join, delays neither picture nor sound.
	behind := max(min(position-e.target, m.now-m.lastNull)-m.guard(), 0)
	if l.class == bulk || !s.HasVideo {
		s.Delay = behind.Duration()
		if m.trueDelay {
			s.Delay += m.sentAt.Sub(e.arrived) + (e.source - position).Duration()
		}
		s.MaxDelay = max(s.MaxDelay, s.Delay)
	}
	frame := e.decode
	if e.is(timed) {
		s.noteMargins(l.class == bulk, e.decode-position-m.slot, e.decode-e.source-m.slot)
	} else if frame = l.lateFrame; e.packet.PayloadUnitStart() {
		frame = e.deadline
	}
	if position > e.deadline {
		m.overload.troubled = m.now
		if frame != l.lateFrame {
			l.lateFrame = frame
			s.LateFrames++
		}
	}
}

// noteOverflow counts a lane's head, which is sent with no room for it for the sake of the lane wanted.
func (m *mux) noteOverflow(l, wanted *lane) {
	if l != wanted && wanted.head.deadline-l.head.release < leastWindow {
		m.stats.noteMisfit(l.track, tstd.TooLarge, true)
		return
	}
	m.stats.Overflows++
	m.overload.troubled = m.now
}
