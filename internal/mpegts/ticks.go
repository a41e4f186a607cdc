package mpegts

import "time"

// Ticks is a time on the 27 MHz system clock.
type Ticks int64

// Times in ticks.
const (
	Millisecond Ticks = 27_000
	Second            = 1000 * Millisecond

	ticksPerStamp = 300 // PTS, DTS, a PCR's base and RTP all count at 90 kHz

	// wrap is where PCR, PTS and DTS return to zero, every 26.5 hours.
	wrap Ticks = ticksPerStamp << 33
)

func ticksIn(d time.Duration) Ticks { return Ticks(d/1000*27 + d%1000*27/1000) }

// Duration converts t, rounding toward zero.
func (t Ticks) Duration() time.Duration { return time.Duration(t/27*1000 + t%27*1000/27) }

func (t Ticks) seconds() float64 { return float64(t) / float64(Second) }

func (t Ticks) abs() Ticks { return max(t, -t) }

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
