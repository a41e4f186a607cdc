//go:build !linux

package timer

import (
	"sync/atomic"
	"time"

	"evenflow/pacer"
)

// Go's timers wake up to a millisecond or two late.
const (
	sleepTolerance = 2 * time.Millisecond
	widestMargin   = 2 * time.Millisecond
)

// Source is something that can be ready to read: here, always a Bell.
type Source *Bell

// Waiter sleeps until an instant or until a source is ready, on Go's timers.
type Waiter struct {
	tokens map[*Bell]int32
	rung   chan struct{}
	alarm  *time.Timer
	ready  []int32
}

// NewWaiter returns a waiter that watches nothing yet.
func NewWaiter() (*Waiter, error) {
	return &Waiter{tokens: map[*Bell]int32{}, rung: make(chan struct{}, 1), alarm: time.NewTimer(0)}, nil
}

// Watch reports token from now on whenever s is ready. A token is not negative.
func (w *Waiter) Watch(s Source, token int32) error {
	w.tokens[s] = token
	s.waiter.Store(w)
	return nil
}

// Forget stops watching s.
func (w *Waiter) Forget(s Source) { delete(w.tokens, s) }

// Wait returns the tokens of ready sources, valid until the next call. With
// none ready it sleeps until the given time, or less.
func (w *Waiter) Wait(now, until pacer.Time) []int32 {
	w.ready = w.ready[:0]
	for bell, token := range w.tokens {
		if bell.ringing.Load() {
			w.ready = append(w.ready, token)
		}
	}
	if len(w.ready) == 0 && until > now {
		w.alarm.Reset(until.Sub(now))
		select {
		case <-w.rung:
		case <-w.alarm.C:
		}
	}
	return w.ready
}

// Sleep sleeps until the given time, whatever is ready.
func (w *Waiter) Sleep(now, until pacer.Time) { time.Sleep(until.Sub(now)) }

// Close releases the waiter's timer.
func (w *Waiter) Close() { w.alarm.Stop() }

// Nap sleeps for as short a time as Go's timers allow.
func Nap() { time.Sleep(time.Microsecond) }

// Bell is a source that any goroutine can make ready.
type Bell struct {
	ringing atomic.Bool
	waiter  atomic.Pointer[Waiter]
}

// NewBell returns a silent bell.
func NewBell() (*Bell, error) { return &Bell{}, nil }

// Source returns what to watch.
func (b *Bell) Source() Source { return b }

// Ring makes the bell ready until it is silenced.
func (b *Bell) Ring() {
	b.ringing.Store(true)
	if w := b.waiter.Load(); w != nil {
		select {
		case w.rung <- struct{}{}:
		default:
		}
	}
}

// Silence undoes every Ring so far.
func (b *Bell) Silence() { b.ringing.Store(false) }

// Close releases the bell, which must not be rung afterwards.
func (b *Bell) Close() {}
