package tstd

import "evenflow/internal/mpegts"

// TransportBuffer is the 512 bytes that a PID's packets enter first. The zero value is empty.
type TransportBuffer struct{ emptyAt mpegts.Ticks }

// Pace is how a stream's packets pass through its transport buffer.
type Pace struct {
	// Leak is the time that a packet takes to leave the buffer, or 0 if there is no limit.
	Leak mpegts.Ticks
	// Slack is how much of the packets before may be left when the next has come in.
	Slack mpegts.Ticks
	// Cost is the mean time for a packet, which allows for inserted PCRs.
	Cost mpegts.Ticks
}

// Drain returns the longest that a packet's last byte can stay in the buffer.
func (p *Pace) Drain() mpegts.Ticks { return 2*p.Leak + p.Slack }

// FreeAt returns when the next packet may start to enter, if it takes slot to do so.
func (b *TransportBuffer) FreeAt(p *Pace, slot mpegts.Ticks) mpegts.Ticks {
	return b.emptyAt - p.Slack - slot
}

// Add puts in a packet that starts to enter at now.
func (b *TransportBuffer) Add(p *Pace, now mpegts.Ticks) { b.emptyAt = max(b.emptyAt, now) + p.Leak }

func paceOf(kind Kind, l Limits) Pace {
	if l.Leak == 0 {
		return Pace{}
	}
	const (
		pcrRate = 40_000 // a packet every 40 ms, and a little more
		// Of the 512 bytes, or teletext's 480, one packet's worth is kept for a PCR, which cannot wait.
		slackBytes = 480 - 2*mpegts.PacketSize
	)
	p := Pace{Leak: mpegts.PacketTime(l.Leak) + 1}
	p.Cost = p.Leak
	if kind != SystemTable { // two of those share a buffer
		p.Slack = p.Leak * slackBytes / mpegts.PacketSize
	}
	if kind.IsMedia() {
		p.Cost = mpegts.PacketTime(max(l.Leak-pcrRate, l.Leak/2))
	}
	return p
}
