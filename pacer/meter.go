package pacer

import "math"

// Meter is a bucket with a water level but no queue. It polices work instead of
// delaying it. It is not safe for concurrent use.
type Meter struct {
	rate     Rate
	capacity Size
	level    Size
	leaked   uint64 // the fraction of a unit that has left level already
	last     Time
}

// NewMeter returns an empty meter that leaks at rate and holds capacity.
func NewMeter(rate Rate, capacity Size) *Meter {
	return &Meter{rate: rate, capacity: capacity, last: math.MinInt64}
}

// Allow adds size to the level and reports true, unless that would overflow.
func (m *Meter) Allow(now Time, size Size) bool {
	if size < 0 || size > m.capacity-m.Level(now) {
		return false
	}
	m.level += size
	return true
}

// Level drains the meter up to now and returns its level, rounded up. A time earlier than that of a
// previous call drains nothing.
func (m *Meter) Level(now Time) Size {
	if now > m.last {
		gone, fraction := mulAddDiv(uint64(now-m.last), m.rate.amount, m.leaked, m.rate.period)
		m.level, m.leaked, m.last = m.level-Size(gone), fraction, now
		if m.level <= 0 {
			m.level, m.leaked = 0, 0
		}
	}
	return m.level
}

// Empty sets the level to zero.
func (m *Meter) Empty() { m.level, m.leaked = 0, 0 }
