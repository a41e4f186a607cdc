package shape

import (
	"time"

	"evenflow/pacer"
)

// idleAfter is how long without input counts as the input having stopped.
const idleAfter = time.Second

// Padding says for how long an empty bucket's line is kept busy with filler: until
// the input has stopped. The zero value is ready to use.
type Padding struct {
	// Persists keeps it going without input.
	Persists bool

	active bool
	heard  pacer.Time
}

// Hear notes that input came, which starts the padding.
func (p *Padding) Hear(now pacer.Time) { p.active, p.heard = true, now }

// Active reports whether filler is due whenever the line is free.
func (p *Padding) Active() bool { return p.active }

// Expire ends the padding if the input has stopped.
func (p *Padding) Expire(now pacer.Time) {
	p.active = p.active && (p.Persists || now.Sub(p.heard) < idleAfter)
}

// IdleUntil returns the time to give a bucket with an item that comes at now. A padded
// line is never idle, so lateness there is repaid, and not forgiven as idle time is.
func (p *Padding) IdleUntil(now pacer.Time, line *pacer.Line) pacer.Time {
	if p.active {
		return min(now, line.Due())
	}
	return now
}
