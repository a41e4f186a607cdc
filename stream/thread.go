package stream

import (
	"sync/atomic"

	"evenflow/internal/engine"
	"evenflow/internal/udp"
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
	*engine.Engine
	load atomic.Int64

	// Owned by the thread.
	batch   *udp.Batch
	wirings map[*wiring]struct{}
	reservations
}

func startThread(o EngineOptions) (*thread, error) {
	e, err := engine.Start(o)
	return &thread{Engine: e, batch: udp.NewBatch(engine.MaxRead), wirings: map[*wiring]struct{}{}}, err
}

// loadOf guesses a stream's sends a second.
func loadOf(s *setup) int64 { return int64(s.bitrate/8/usualPacket+1) * int64(len(s.outputs)) }

func (t *thread) unload(s *setup) { t.load.Add(-loadOf(s)) }

// setLink changes the link, and has the constant streams claim it afresh.
func (t *thread) setLink(rate pacer.Bitrate, budget *engine.Budget) {
	t.Do(func() {
		t.SetLink(rate, budget, false)
		t.reservations = reservations{link: rate}
		for w := range t.wirings {
			w.flow.constant, w.flow.reserved, w.flow.heldBack = 0, 0, false
			w.claimLink()
		}
	})
}
