package stream

import (
	"sync/atomic"

	"evenflow/internal/engine"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// A thread takes on streams until they come to threadLoad datagrams a second.
// Up to there, one thread spaces them better than several, and costs less.
const (
	threadLoad  = 50_000
	usualPacket = 1316
)

// thread is a pacing thread, and what its streams share.
type thread struct {
	*engine.Thread
	load atomic.Int64

	// Owned by the thread.
	batch   *socket.Batch
	wirings map[*wiring]struct{}
	reservations
}

func startThread(o EngineOptions) (*thread, error) {
	e, err := engine.Start(o)
	return &thread{Thread: e, batch: socket.NewBatch(engine.MaxRead), wirings: map[*wiring]struct{}{}}, err
}

// loadOf guesses a stream's sends a second.
func loadOf(s *setup) int64 { return int64(s.bitrate/8/usualPacket+1) * int64(len(s.outputs)) }

func (t *thread) unload(s *setup) { t.load.Add(-loadOf(s)) }

// setLink changes the link. Reservations stand for as long as they fit.
func (t *thread) setLink(rate pacer.Bitrate, budget *engine.Budget) {
	t.Do(func() {
		t.SetLink(rate, budget, false)
		t.link, t.overSince = rate, timer.Now()
		for w := range t.wirings {
			if rate == 0 {
				t.set(0, &w.flow.reserved, 0)
				w.flow.constant = 0
			}
			w.claimLink()
		}
	})
}
