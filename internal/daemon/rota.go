package daemon

import (
	"sync"
	"time"
)

// turnSpacing is the least time between looks at two streams. All at once they
// would take every core, and thousands of them a good part of one.
const turnSpacing = 2 * time.Millisecond

// rota gives each stream its turn to be looked at: once a second, for up to 500 streams.
type rota struct {
	mu   sync.Mutex
	last time.Time
}

// next books a turn. Each has a new timer, as a Ticker can stay on the pacing
// thread's P and fire there.
func (r *rota) next() <-chan time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	wait := max(time.Second, time.Until(r.last)+turnSpacing)
	r.last = time.Now().Add(wait)
	return time.After(wait)
}
