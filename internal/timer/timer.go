// Package timer waits for an instant more exactly than Go's timers, which round
// a short wait up to a millisecond. It sleeps in the kernel until shortly before
// the instant, and spins for the rest.
package timer

import (
	"time"

	"evenflow/pacer"
)

var origin = time.Now()

// Now reads the monotonic clock. A step of the wall clock does not move it.
func Now() pacer.Time { return pacer.Time(time.Since(origin)) }

// SpinUntil burns the CPU until t, and returns the time at which it stopped.
func SpinUntil(t pacer.Time) pacer.Time {
	for {
		if now := Now(); now >= t {
			return now
		}
	}
}

// Precision is how much CPU to spend on even spacing.
type Precision string

// The precisions.
const (
	Eco    Precision = "eco"    // sleep only
	Normal Precision = "normal" // sleep, then spin for as long as wake-ups are seen to be late
	Max    Precision = "max"    // spin from maxMargin before each datagram
)

// fastRate is where 5% of a datagram's gap is down to about a microsecond, and
// no longer covers the time taken by reading input.
const fastRate = 400 * pacer.Mbps

// Tolerance is how late a send is as a matter of course, at this precision and rate.
func (p Precision) Tolerance(rate pacer.Bitrate) time.Duration {
	switch {
	case p == Eco:
		return sleepTolerance
	case rate > fastRate:
		return 50 * time.Microsecond
	}
	return 0
}
