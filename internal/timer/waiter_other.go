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

// Source is something that can be ready to read: here, always a Wakeup.
type Source *Wakeup

// Waiter sleeps until an instant or until a source is ready, on Go's timers.
type Waiter struct {
	tokens map[*Wakeup]int32
	woken  chan struct{}
	alarm  *time.Timer
	ready  []int32
}

// NewWaiter returns a waiter that watches nothing yet.
func NewWaiter() (*Waiter, error) {
	return &Waiter{tokens: map[*Wakeup]int32{}, woken: make(chan struct{}, 1), alarm: time.NewTimer(0)}, nil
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
	for wakeup, token := range w.tokens {
		if wakeup.signalled.Load() {
			w.ready = append(w.ready, token)
		}
	}
	if len(w.ready) == 0 && until > now {
		w.alarm.Reset(until.Sub(now))
		select {
		case <-w.woken:
		case <-w.alarm.C:
		}
	}
	return w.ready
}

// Close releases the waiter's timer.
func (w *Waiter) Close() { w.alarm.Stop() }

// Nap sleeps for as short a time as Go's timers allow.
func Nap() { time.Sleep(time.Microsecond) }

// Wakeup is a source that any goroutine can make ready.
type Wakeup struct {
	signalled atomic.Bool
	waiter    atomic.Pointer[Waiter]
}

// NewWakeup returns a wake-up that is not signalled.
func NewWakeup() (*Wakeup, error) { return &Wakeup{}, nil }

// Source returns what to watch.
func (w *Wakeup) Source() Source { return w }

// Signal makes the wake-up ready until it is cleared.
func (w *Wakeup) Signal() {
	w.signalled.Store(true)
	if waiter := w.waiter.Load(); waiter != nil {
		select {
		case waiter.woken <- struct{}{}:
		default:
		}
	}
}

// Clear undoes every Signal so far.
func (w *Wakeup) Clear() { w.signalled.Store(false) }

// Close releases the wake-up, which must not be signalled afterwards.
func (w *Wakeup) Close() {}
