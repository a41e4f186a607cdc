package daemon

import (
	"sync"
	"time"
)

// pollSpacing is the least time between polls of two streams. Polled all at once they would
// take every core for a moment, and thousands polled each second would take a good part of one.
const pollSpacing = 2 * time.Millisecond

// pollSchedule spreads out the polls of the streams' statistics: once a second, for up to 500 streams.
type pollSchedule struct {
	mu   sync.Mutex
	last time.Time
}

// next books a stream's next poll. Each has a new timer, as a Ticker can stay on the pacing
// thread's P and fire there.
func (r *pollSchedule) next() <-chan time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	wait := max(time.Second, time.Until(r.last)+pollSpacing)
	r.last = time.Now().Add(wait)
	return time.After(wait)
}
