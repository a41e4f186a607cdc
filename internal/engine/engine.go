// Package engine sends whatever is due, for any number of flows, and reads their
// input in the time between.
//
// A [Loop] makes the decisions, and knows the clock and the kernel only as a
// [Host]. A [Thread] runs one on the real machine, and tests run one in virtual time.
package engine

import (
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Flow is a sequence of timed sends. The loop calls it on the pacing thread,
// where it must not block, log or allocate.
type Flow interface {
	// Due returns when the flow next has work, or pacer.Never.
	Due() pacer.Time
	// Prepare readies the datagram due at the given time. It reports false if
	// the work due was not a send, and is done.
	Prepare(at pacer.Time) (Offer, bool)
	// Stage spends a few spare microseconds on making the send itself shorter.
	Stage()
	// Send writes the prepared datagram, after the given wait for the link.
	Send(now pacer.Time, wait pacer.Wait)
}

// Offer is a prepared datagram's claim on the link.
type Offer struct {
	Size     pacer.Size // on the wire; at 0 it does not use the link
	Rate     pacer.Rate // the flow's own
	Priority pacer.Priority
}

// Host is all that a Loop needs from the machine.
type Host interface {
	// Now reads a clock that never steps.
	Now() pacer.Time
	// SpinUntil keeps the CPU until t, and returns the time at which it stopped.
	SpinUntil(t pacer.Time) pacer.Time

	// Wait returns the tokens of the sources that are ready, valid until the next
	// call. If none is, it sleeps until one is or until the given time. It may wake late.
	Wait(now, until pacer.Time) []int32
	// Watch makes Wait report token whenever source is ready.
	Watch(source timer.Source, token int32) error
	// Forget undoes Watch.
	Forget(source timer.Source)
	// Yield lets the Go scheduler start the goroutine's time slice anew.
	Yield()
}
