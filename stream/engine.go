package stream

import (
	"context"
	"errors"
	"sync"

	"evenflow/internal/engine"
	"evenflow/internal/timer"
	"evenflow/internal/udp"
)

// EngineOptions are the opt-in settings of the pacing thread: real-time
// priority and a CPU to pin it to.
type EngineOptions = engine.Options

// Engine runs streams. It is safe for concurrent use.
type Engine struct {
	thread *engine.Engine
	batch  *udp.Batch

	mu      sync.Mutex
	closing context.Context
	close   context.CancelFunc
	streams sync.WaitGroup
}

// NewEngine starts an engine with no streams. It uses no CPU while it has nothing to send.
func NewEngine(o EngineOptions) (*Engine, error) {
	thread, err := engine.Start(o)
	if err != nil {
		return nil, err
	}
	e := &Engine{thread: thread, batch: udp.NewBatch(engine.MaxRead)}
	e.closing, e.close = context.WithCancel(context.Background())
	return e, nil
}

// Start opens a stream's input and outputs, and relays until it is told to end.
func (e *Engine) Start(c Config) (*Stream, error) {
	setup, err := c.setUp()
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing.Err() != nil {
		return nil, errors.New("the engine is closed")
	}
	flow, err := open(setup)
	if err != nil {
		return nil, err
	}
	stopped, stop := context.WithCancel(e.closing)
	s := &Stream{
		setup: setup, thread: e.thread, batch: e.batch, started: timer.Now(),
		flow: flow, stop: stop, done: make(chan struct{}), gaps: newGapHistory(),
	}
	emptied := flow.emptied
	e.thread.Do(func() { err = s.attach() })
	e.streams.Go(func() {
		defer stop()
		s.finish(emptied, stopped.Done())
	})
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Close stops every stream at once, and then the engine.
func (e *Engine) Close() {
	e.mu.Lock()
	e.close()
	e.mu.Unlock()
	e.streams.Wait()
	e.thread.Close()
}
