package stream

import (
	"fmt"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
	"evenflow/rtp"
)

// Priority is a stream's standing on a link that is full.
type Priority string

// The priorities.
const (
	LowPriority    Priority = "low"
	NormalPriority Priority = "normal"
	HighPriority   Priority = "high"
)

// UnmarshalText reads a priority in any letter case.
func (p *Priority) UnmarshalText(text []byte) error {
	return choose(p, text, HighPriority, NormalPriority, LowPriority)
}

func (p Priority) level() pacer.Priority {
	return map[Priority]pacer.Priority{LowPriority: pacer.Low, HighPriority: pacer.High}[p]
}

// Reservable returns how much of a link constant streams may reserve. The rest
// lets them make up for a stall, and follow a source whose clock is fast.
func Reservable(link pacer.Bitrate) pacer.Bitrate { return link - link/100 }

// reservations is what the constant streams on one pacing thread have claimed of the link.
type reservations struct {
	link, claimed pacer.Bitrate
	overSince     pacer.Time // when more came to be claimed than there is
}

// set changes what one stream holds.
func (r *reservations) set(now pacer.Time, held *pacer.Bitrate, want pacer.Bitrate) {
	if !r.over() {
		r.overSince = now
	}
	r.claimed += want - *held
	*held = want
}

func (r *reservations) over() bool { return r.claimed > Reservable(r.link) }

// A reload changes the link and the streams one after another, so for a moment
// too much may be claimed. If that lasts, the stream that changed gives way first,
// then those that only turned out to be constant, and last the others.
const (
	graceIfChanged = time.Second
	graceIfFound   = 2 * time.Second
	graceOtherwise = 3 * time.Second
)

// reserve keeps the link claimed for a constant rate, or gives it up at 0. A
// stream that is held back asks again with each datagram.
func (f *flow) reserve(now pacer.Time, rate pacer.Bitrate) {
	r := f.link
	if rate == f.constant && !f.heldBack && !r.over() {
		return
	}
	want := f.setup.onWire(rate)
	if f.constant = rate; want > f.reserved {
		f.raised = now
	}
	grace := graceOtherwise
	if f.raised >= r.overSince {
		grace = graceIfChanged
	} else if !f.setup.alwaysFilled() {
		grace = graceIfFound
	}
	onAir := f.reserved > 0
	r.set(now, &f.reserved, want)
	if f.heldBack = want > 0 && r.over() && (!onAir || now.Sub(r.overSince) > grace); f.heldBack {
		r.set(now, &f.reserved, 0)
	}
}

// Reserves returns the rate, with IP and UDP headers, that a stream takes of a
// link while it is filled. That is certain if it is always filled, and otherwise
// so only if its input turns out to be a transport stream. At [SourceRate] it is a guess.
func (c Config) Reserves() (rate pacer.Bitrate, certain bool) {
	s, _ := c.setUp()
	if s.mode == Packets && !s.Fill || s.bitrate > MaxRate {
		return 0, false
	}
	return s.onWire(s.bitrate), s.alwaysFilled() && s.Rate != SourceRate
}

func (s *setup) alwaysFilled() bool {
	return s.mode == TS || s.Fill || s.input.kind == standard || s.input.kind == file && !s.input.isCapture()
}

// onWire returns what a filled stream's rate comes to with headers, over all its outputs.
func (s *setup) onWire(rate pacer.Bitrate) (total pacer.Bitrate) {
	for _, o := range s.outputs {
		payload, header := s.packets*mpegts.PacketSize, 0
		if s.Fill {
			payload = rtp.FillerSize
		} else if o.address.RTP {
			header = rtp.HeaderSize
		}
		if o.kind == network {
			total += rate * pacer.Bitrate(o.address.OnWire(payload+header)) / pacer.Bitrate(payload)
		}
	}
	return total
}

// CheckLink returns an error unless rate is 0, for no link, or within the limits of a stream's.
func CheckLink(rate pacer.Bitrate) error {
	if rate != 0 && (rate < MinRate || rate > 10*MaxRate) {
		return fmt.Errorf("%v is out of range: choose from %v to %v bits a second", rate, MinRate, 10*MaxRate)
	}
	return nil
}
