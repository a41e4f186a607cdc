package stream

import (
	"time"

	"evenflow/internal/media"
	"evenflow/internal/socket"
	"evenflow/pacer"
)

// A shaper decides what leaves a stream and when. It is a state machine with no
// goroutine, lock, socket or clock, and it does not allocate once it is made.
type shaper interface {
	// put offers a datagram. The shaper copies what it keeps.
	put(now pacer.Time, d datagram)
	// end says that nothing more will be put.
	end(now pacer.Time)
	// due returns when next should be called, or pacer.Never until more is put.
	due() pacer.Time
	// next returns the datagram that is due at the given time. It is valid
	// until sent, which must follow. If ok is false there was only housekeeping to do.
	next(at pacer.Time) (p packet, ok bool)
	// sent records that the datagram from next left at now, after a wait for the
	// link, and returns the time that it takes at the rate.
	sent(now pacer.Time, wait pacer.Wait) time.Duration
	// adopt takes the settings and the memory of an unused shaper of its own
	// kind, and keeps what is queued.
	adopt(fresh shaper)
	// err returns why the stream cannot go on, if it cannot.
	err() error
	// report adds the shaper's part to stats.
	report(stats *Stats)
}

// track is which of an input's ports a datagram came by, and leaves by.
type track = media.Track

// datagram is a datagram on its way in.
type datagram struct {
	socket.Datagram
	track track
}

// packet is a datagram on its way out.
type packet struct {
	data []byte
	// header is how much of data is an RTP header of our own, which only rtp://
	// outputs send and the rate does not count.
	header int
	// constant is the rate to which the stream is filled, or 0 if it is not.
	constant pacer.Bitrate
	track    track
}

func (p packet) payload() []byte { return p.data[p.header:] }

func newShaper(s *setup, now pacer.Time) shaper {
	switch s.mode {
	case Packets:
		if s.Fill && !s.onlyViewers() {
			return newFillShaper(s)
		}
		return newPacketShaper(s)
	case TS:
		ts := newNetworkTS(s)
		ts.cbr.Begin(now)
		return ts
	default:
		return newAutoShaper(s)
	}
}
