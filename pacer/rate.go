package pacer

import (
	"math"
	"math/bits"
	"time"
)

// Time is an instant, in nanoseconds from any origin, on a clock that does not
// step back.
type Time int64

// Never is later than any other Time.
const Never Time = math.MaxInt64

// Add returns the instant d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Size is an amount of work in the unit that its Rate counts: bytes, for packets.
type Size int64

// Rate is an exact amount of work in a period. Make one with [Per] or [Bitrate.Rate].
type Rate struct {
	amount, period uint64
}

// Per returns the rate of amount in each period. It panics unless both are positive.
func Per(amount Size, period time.Duration) Rate {
	if amount <= 0 || period <= 0 {
		panic("pacer: a rate needs a positive amount and period")
	}
	return Rate{uint64(amount), uint64(period)}
}

// TimeFor returns how long size takes at the rate, rounded down.
func (r Rate) TimeFor(size Size) time.Duration {
	d, _ := r.step(size, 0)
	return d
}

// SizeIn returns how much passes in d at the rate, rounded down.
func (r Rate) SizeIn(d time.Duration) Size {
	size, _ := mulAddDiv(uint64(max(d, 0)), r.amount, 0, r.period)
	return Size(size)
}

// step returns the whole nanoseconds that size takes, and the fraction of one
// to carry into the next step.
func (r Rate) step(size Size, carry uint64) (time.Duration, uint64) {
	d, carry := mulAddDiv(uint64(max(size, 0)), r.period, carry, r.amount)
	return time.Duration(d), carry
}

// largest is where results saturate: 73 years in nanoseconds, which leaves room
// to add two of them to a Time.
const largest = 1 << 61

// mulAddDiv returns (a*b + c) / d and its remainder, computed in 128 bits.
func mulAddDiv(a, b, c, d uint64) (quotient, remainder uint64) {
	hi, lo := bits.Mul64(a, b)
	lo, overflow := bits.Add64(lo, c, 0)
	hi += overflow
	if hi >= d {
		return largest, 0
	}
	quotient, remainder = bits.Div64(hi, lo, d)
	return min(quotient, largest), remainder
}
