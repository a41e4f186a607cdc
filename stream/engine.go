package stream

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"evenflow/internal/engine"
	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/webrtc"
	"evenflow/pacer"
)

// threadLoad is how many datagrams a second a thread takes on. Up to there, one
// thread spaces streams better than several, and costs less.
const threadLoad = 50_000

// EngineOptions are the opt-in settings of the pacing thread: real-time
// priority and a CPU to pin it to.
type EngineOptions = engine.Options

// Engine runs streams. It is safe for concurrent use.
type Engine struct {
	options     EngineOptions
	mostThreads int
	budget      engine.Budget
	browsers    *webrtc.Hub

	mu      sync.Mutex
	threads []thread
	link    pacer.Bitrate
	closing context.Context
	close   context.CancelFunc
	streams sync.WaitGroup
}

// thread is a pacing thread, and the pipelines on it.
type thread struct {
	*engine.Thread
	pipelines *pipeline.Thread
}

func startThread(o EngineOptions) (thread, error) {
	t, err := engine.Start(o)
	if err != nil {
		return thread{}, err
	}
	return thread{t, pipeline.NewThread(t.Loop, t.Do)}, nil
}

// NewEngine starts an engine with no streams. It uses no CPU while it has nothing to send.
//
// A pacing thread keeps one of Go's processors to itself, so a program that is
// busy with other work should raise GOMAXPROCS by one.
func NewEngine(o EngineOptions) (*Engine, error) {
	first, err := startThread(o)
	if err != nil {
		return nil, err
	}
	// Half the CPUs are left to the kernel's share of the work, and to the encoders.
	e := &Engine{options: o, threads: []thread{first}, mostThreads: max(min(runtime.NumCPU(), runtime.GOMAXPROCS(0))/2, 1)}
	e.browsers = webrtc.NewHub(&e.budget)
	e.closing, e.close = context.WithCancel(context.Background())
	return e, nil
}

// Start opens a stream's input and outputs, and relays until the input ends or it
// is told to. A file is first read through, to see that it fits the rate; ctx
// can end that, but not the stream.
func (e *Engine) Start(ctx context.Context, c Config) (*Stream, error) {
	checked, err := settings.New(c)
	if err != nil {
		return nil, err
	}
	if !e.admit() {
		return nil, errors.New("the engine is closed")
	}
	s := &Stream{engine: e, done: make(chan struct{})}
	s.running, s.stop = context.WithCancel(e.closing)
	if err := s.apply(ctx, checked); err != nil {
		s.stop()
		_ = s.outputs.Close(false)
		e.streams.Done()
		return nil, err
	}
	go func() {
		defer e.streams.Done()
		s.run()
	}()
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

// newDriver picks a stream's driver. A link is scheduled by one thread, and there is one CPU to pin to.
func (e *Engine) newDriver(s *settings.Settings) pipeline.Driver {
	if s.Virtual() {
		return pipeline.NewVirtualDriver()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	t := e.threads[0]
	if e.link == 0 && e.options.CPU == nil {
		t = slices.MinFunc(e.threads, func(a, b thread) int { return cmp.Compare(a.pipelines.Load(), b.pipelines.Load()) })
		if load := t.pipelines.Load(); load > 0 && load+s.Load() > threadLoad && len(e.threads) < e.mostThreads {
			if another, err := startThread(e.options); err == nil { // or else the busy one will do
				t, e.threads = another, append(e.threads, another)
			}
		}
	}
	return t.pipelines.NewDriver(s.Load())
}

// SetLink puts all that the engine sends under one rate, IP and UDP headers
// included, or lifts that at 0. Constant streams reserve their rate.
// The others share the rest by priority, and viewers get what is left.
func (e *Engine) SetLink(rate pacer.Bitrate) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := settings.CheckLink(rate); err != nil || rate == e.link {
		return err
	}
	if slices.ContainsFunc(e.threads[1:], func(t thread) bool { return t.pipelines.Load() > 0 }) {
		return errors.New("the streams are spread over several pacing threads, and a link needs them on one: restart to add it")
	}
	e.link = rate
	e.threads[0].pipelines.SetLink(rate, &e.budget)
	e.browsers.SetLink(rate)
	return nil
}

// Ping returns once every pacing thread has answered, which shows that none is stuck.
func (e *Engine) Ping() {
	e.mu.Lock()
	threads := slices.Clone(e.threads)
	e.mu.Unlock()
	for _, t := range threads {
		t.Do(func() {})
	}
}

// Close stops every stream at once, and then the engine.
func (e *Engine) Close() {
	e.mu.Lock()
	e.close()
	e.mu.Unlock()
	e.streams.Wait()
	e.browsers.Close()
	for _, t := range e.threads {
		t.Close()
	}
}
