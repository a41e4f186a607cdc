// Package ingress has the stages between a stream's inputs and its shaper. Like a
// shaper, a stage has no goroutine, lock, socket or clock, and allocates only when it holds more than ever before.
package ingress

import (
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/stats"
	"evenflow/pacer"
)

// Sink takes a datagram. It copies what it keeps.
type Sink func(now pacer.Time, d *datagram.Datagram)

// A Stage passes datagrams on to the Sink that it was made with. It may hold, drop or change them.
type Stage interface {
	// Put takes a datagram, and copies what it keeps.
	Put(now pacer.Time, d *datagram.Datagram)
	// Due returns when Expire should be called, or pacer.Never.
	Due() pacer.Time
	// Expire passes on what has waited long enough.
	Expire(now pacer.Time)
	// Flush passes on all that is held, and forgets the present sender.
	Flush(now pacer.Time)
	// Report adds the stage's part to s.
	Report(s *stats.Stream)
}

// Options say which stages a stream needs.
type Options struct {
	// Mode is what the input's datagrams are taken for. A byte stream needs no stage, like Packets.
	Mode    stats.Mode
	Rate    pacer.Bitrate
	Latency time.Duration
	// KeepsCarrier is set if the output goes on without input.
	KeepsCarrier bool
}

// Chain is a stream's stages, in order.
type Chain struct {
	// Put is the way in.
	Put Sink

	stages    []Stage
	unwrapper *unwrapper
}

// NewChain returns the stages that o asks for, which end in out.
func NewChain(o Options, out Sink) *Chain {
	c := &Chain{Put: out}
	// Stages are added from the last to the first.
	if o.Mode != stats.Packets {
		c.unwrapper = newUnwrapper(o, c.Put)
		c.prepend(c.unwrapper)
	}
	return c
}

func (c *Chain) prepend(s Stage) { c.Put, c.stages = s.Put, append([]Stage{s}, c.stages...) }

// Adopt takes the settings and the memory of an unused chain with the same stages, and keeps what is held.
func (c *Chain) Adopt(fresh *Chain) {
	if c.unwrapper != nil {
		c.unwrapper.adopt(fresh.unwrapper)
	}
}

// Due returns when Expire should be called, or pacer.Never.
func (c *Chain) Due() pacer.Time {
	due := pacer.Never
	for _, s := range c.stages {
		due = min(due, s.Due())
	}
	return due
}

// Expire passes on what has waited long enough.
func (c *Chain) Expire(now pacer.Time) {
	for _, s := range c.stages {
		s.Expire(now)
	}
}

// Flush passes on all that is held. The next sender is accepted at once.
func (c *Chain) Flush(now pacer.Time) {
	for _, s := range c.stages {
		s.Flush(now)
	}
}

// Report adds every stage's part to s.
func (c *Chain) Report(s *stats.Stream) {
	for _, stage := range c.stages {
		stage.Report(s)
	}
}
