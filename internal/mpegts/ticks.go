package mpegts

import (
	"time"

	"evenflow/pacer"
)

// Ticks is a time on the 27 MHz system clock.
type Ticks int64

// Times in ticks.
const (
	Millisecond Ticks = 27_000
	Second            = 1000 * Millisecond

	// TicksPerStamp is the unit of PTS, DTS, a PCR's base and RTP, which all count at 90 kHz.
	TicksPerStamp = 300

	// wrap is where PCR, PTS and DTS return to zero, every 26.5 hours.
	wrap Ticks = TicksPerStamp << 33
)

// PacketTime returns how long a packet takes at a rate, rounded down.
func PacketTime(rate pacer.Bitrate) Ticks { return 8 * PacketSize * Second / Ticks(rate) }

// TicksIn converts d, rounding toward zero.
func TicksIn(d time.Duration) Ticks { return Ticks(d/1000*27 + d%1000*27/1000) }

// Duration converts t, rounding toward zero.
func (t Ticks) Duration() time.Duration { return time.Duration(t/27*1000 + t%27*1000/27) }

// Seconds converts t.
func (t Ticks) Seconds() float64 { return float64(t) / float64(Second) }

// Abs returns t without its sign.
func (t Ticks) Abs() Ticks { return max(t, -t) }

// Since returns the shortest way from u to t on a clock that wraps.
func (t Ticks) Since(u Ticks) Ticks {
	switch d := (t - u) % wrap; {
	case d > wrap/2:
		return d - wrap
	case d < -wrap/2:
		return d + wrap
	default:
		return d
	}
}
