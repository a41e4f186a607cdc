package pipeline

import (
	"sync/atomic"

	"evenflow/internal/engine"
	"evenflow/internal/socket"
	"evenflow/pacer"
)

// Thread is a pacing thread, and what the pipelines on it share.
type Thread struct {
	loop *engine.Loop
	do   func(func())
	load atomic.Int64

	// Owned by the thread.
	batch   *socket.Batch
	link    sharedLink
	drivers map[*realTime]struct{}
}

// NewThread returns a place for pipelines on a loop. do runs a function between two of its steps, and waits for that.
func NewThread(loop *engine.Loop, do func(func())) *Thread {
	return &Thread{loop: loop, do: do, batch: socket.NewBatch(engine.MaxRead), link: sharedLink{loop: loop}, drivers: map[*realTime]struct{}{}}
}

// Load returns about how many datagrams a second the thread's pipelines send.
func (t *Thread) Load() int64 { return t.load.Load() }

// LoadOf guesses how many datagrams a second a stream sends.
func LoadOf(rate pacer.Bitrate, outputs int) int64 {
	const usualSize = 1316
	return int64(rate/8/usualSize+1) * int64(outputs)
}

// SetLink puts the thread's pipelines under a link or, at 0, lifts that. Reservations stand for as long as they fit.
func (t *Thread) SetLink(rate pacer.Bitrate, budget *engine.Budget) {
	t.do(func() {
		now := t.loop.Now()
		t.loop.SetLink(rate, budget, false)
		t.link.rate, t.link.overSince = rate, now
		for d := range t.drivers {
			d.pipeline.claimLink(now)
		}
	})
}
