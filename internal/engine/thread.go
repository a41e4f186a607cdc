package engine

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Options are the opt-in settings of the pacing thread.
type Options struct {
	Realtime bool `help:"Run the pacing thread at real-time priority (Linux; needs CAP_SYS_NICE)." toml:"realtime"`
	CPU      *int `help:"Pin the pacing thread to this CPU (Linux)." toml:"cpu" placeholder:"N"`
}

func (o Options) apply() error {
	if o.CPU != nil {
		if err := timer.Pin(*o.CPU); err != nil {
			return err
		}
	}
	if o.Realtime {
		return timer.Realtime()
	}
	return nil
}

// Thread is a pacing thread: a goroutine that runs a Loop and owns all of its flows.
// Other goroutines reach them only through [Thread.Do], so there is no lock for it to wait on.
type Thread struct {
	*Loop
	stopped bool // owned by the thread

	// A caller of Do holds mu from posting its call until that has run.
	mu      sync.Mutex
	closed  bool
	wakeup  *timer.Wakeup
	call    func()
	calling atomic.Bool
	exited  chan struct{}
}

// Start starts a pacing thread.
func Start(o Options) (*Thread, error) {
	waiter, err := timer.NewWaiter()
	if err != nil {
		return nil, err
	}
	wakeup, err := timer.NewWakeup()
	if err != nil {
		waiter.Close()
		return nil, err
	}
	// With few Ps, pacing threads may hold them all, and must let other goroutines run.
	host := &machine{Waiter: waiter, sharesP: runtime.GOMAXPROCS(0) <= 2}
	t := &Thread{Loop: NewLoop(host), wakeup: wakeup, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(t.exited)
		defer waiter.Close()
		_, err := t.Watch(nil, wakeup.Source(), t.runCall)
		err = errors.Join(err, o.apply())
		started <- err
		for err == nil && !t.stopped {
			t.Step()
		}
	}()
	if err := <-started; err != nil {
		wakeup.Close()
		return nil, err
	}
	return t, nil
}

// Do runs f on the pacing thread between two sends, and waits for it. f must be
// quick. After Close the thread is gone, and f runs on the caller's.
func (t *Thread) Do(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		f()
		return
	}
	t.post(f)
}

// post hands a call to the thread, and polls for its end. If the thread woke the caller
// instead, Go would queue the caller on the thread's own P, and one of the two would
// have to move to another core.
func (t *Thread) post(f func()) {
	t.call = f
	t.calling.Store(true)
	t.wakeup.Signal()
	for t.calling.Load() {
		timer.Nap()
	}
	t.call = nil
}

func (t *Thread) runCall(pacer.Time, int) {
	t.wakeup.Clear()
	if t.calling.Load() {
		t.call()
		t.calling.Store(false)
	}
}

// Close ends the thread. Remove every flow first.
func (t *Thread) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	t.closed = true
	t.post(func() { t.stopped = true })
	<-t.exited
	t.wakeup.Close()
}

// machine is the real Host.
type machine struct {
	*timer.Waiter
	sharesP bool
}

func (*machine) Now() pacer.Time                   { return timer.Now() }
func (*machine) SpinUntil(t pacer.Time) pacer.Time { return timer.SpinUntil(t) }

func (m *machine) Yield() {
	if m.sharesP {
		runtime.Gosched()
	} else {
		timer.Yield()
	}
}
