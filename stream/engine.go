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

// Start opens a stream's input and outputs, and relays until the input ends or it
// is told to. A file is first read through, to see that it fits the rate; ctx
// can end that, but not the stream.
func (e *Engine) Start(ctx context.Context, c Config) (*Stream, error) {
	setup, err := c.setUp()
	if err != nil {
		return nil, err
	}
	if !e.admit() {
		return nil, errors.New("the engine is closed")
	}
	s, err := e.open(ctx, setup)
	if err != nil {
		e.streams.Done()
		return nil, err
	}
	running, stop := context.WithCancel(e.closing)
	s.started, s.stop, s.done, s.gaps = timer.Now(), stop, make(chan struct{}), newGapHistory()
	err = s.driver.start()
	go func() {
		defer e.streams.Done()
		defer stop()
		s.run(running)
	}()
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// admit counts a stream in, unless the engine is closing.
func (e *Engine) admit() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing.Err() == nil {
		e.streams.Add(1)
	}
	return e.closing.Err() == nil
}

// Close stops every stream at once, and then the engine.
func (e *Engine) Close() {
	e.mu.Lock()
	e.close()
	e.mu.Unlock()
	e.streams.Wait()
	e.thread.Close()
}
