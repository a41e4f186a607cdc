// Package backoff is the wait between tries at something that keeps failing.
package backoff

import (
	"context"
	"time"
)

// The wait starts at Shortest, and doubles up to Longest.
const (
	Shortest = 100 * time.Millisecond
	Longest  = 10 * time.Second
)

// Delay is the wait before another try. The zero value is ready to use.
type Delay struct{ last time.Duration }

// Next returns the wait after a try that failed.
func (d *Delay) Next() time.Duration {
	d.last = min(max(2*d.last, Shortest), Longest)
	return d.last
}

// Sleep waits for d, and reports false if ctx ended the wait.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
