package stream

import (
	"fmt"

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
}

// claim changes a stream's reservation, and reports false if it does not fit.
func (r *reservations) claim(held *pacer.Bitrate, want pacer.Bitrate) bool {
	r.claimed -= *held
	if *held = want; r.link > 0 && r.claimed+want > Reservable(r.link) {
		*held = 0
	}
	r.claimed += *held
	return *held == want
}

// Reserves returns the rate, with IP and UDP headers, that a stream takes of a
// link while it is filled. That is certain if it is always filled, and otherwise
// so only if its input turns out to be a transport stream. The config must be valid.
func (c Config) Reserves() (rate pacer.Bitrate, certain bool) {
	s, _ := c.setUp()
	if s.onWire(s.bitrate) == 0 || s.mode == Packets && !s.Fill || s.Rate == SourceRate {
		return 0, false
	}
	return s.onWire(s.bitrate), s.alwaysFilled()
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
