// Package takeover holds the rule for choosing among senders: the present one keeps
// its place until it has been silent for a while.
package takeover

import (
	"time"

	"evenflow/pacer"
)

// Usual is a silence that jitter does not explain, and that a restarted encoder has always left.
const Usual = 250 * time.Millisecond

// Lock is the place of one sender, known by a K. It has no clock.
type Lock[K comparable] struct {
	// Silence is how long the holder may be silent before another may take over.
	Silence time.Duration

	holder K
	held   bool
	heard  pacer.Time
}

// Holder returns the present sender, if there is one.
func (l *Lock[K]) Holder() (sender K, ok bool) { return l.holder, l.held }

// HeldBy reports whether sender has the place.
func (l *Lock[K]) HeldBy(sender K) bool { return l.held && l.holder == sender }

// Heard returns when the holder was last heard.
func (l *Lock[K]) Heard() pacer.Time { return l.heard }

// FreeIn returns how long it is until another may take over. It is zero or less once one may.
func (l *Lock[K]) FreeIn(now pacer.Time) time.Duration {
	if !l.held {
		return 0
	}
	return l.Silence - now.Sub(l.heard)
}

// Admits reports whether sender has the place, or may take it.
func (l *Lock[K]) Admits(now pacer.Time, sender K) bool {
	return l.HeldBy(sender) || l.FreeIn(now) <= 0
}

// Hear gives sender the place, or renews it.
func (l *Lock[K]) Hear(now pacer.Time, sender K) { l.holder, l.held, l.heard = sender, true, now }

// Release frees the place at once.
func (l *Lock[K]) Release() { l.held = false }
