// Package engine is the real-time driver: one thread that sends whatever is due,
// for any number of flows, and reads their input in the time between.
//
// The thread owns every flow. Other goroutines reach one only through
// [Engine.Do], so there is no lock for the thread to wait on.
package engine

import (
	"errors"
	"sync"
	"sync/atomic"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Flow is a sequence of timed sends. The engine calls it on the pacing thread,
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

// Options are the opt-in settings of the pacing thread.
type Options struct {
	Realtime bool `help:"Run the pacing thread at real-time priority (Linux; needs CAP_SYS_NICE)." toml:"realtime"`
	CPU      *int `help:"Pin the pacing thread to this CPU (Linux)." toml:"cpu" placeholder:"N"`
}

// Engine is one pacing thread.
type Engine struct {
	// Owned by the thread.
	waiter   *timer.Waiter
	margin   timer.Margin
	crowding timer.Crowding
	agenda   agenda
	link     link
	watches  []*Watch // by token
	ready    []int32  // tokens of sources still to be read in this round
	unread   int      // datagrams of reading that are owed; 0 once no source was ready
	served   int      // since the last yield
	busy     bool     // as of the last yield
	yielded  pacer.Time
	seen     pacer.Time // when the thread last saw the clock, or was to wake
	stopped  bool

	// A caller of Do holds turn from posting its call until that has run.
	turn    sync.Mutex
	closed  bool
	wakeup  *timer.Wakeup
	call    func()
	calling atomic.Bool
	exited  chan struct{}
}

// Start starts a pacing thread.
func Start(o Options) (*Engine, error) {
	waiter, err := timer.NewWaiter()
	if err != nil {
		return nil, err
	}
	wakeup, err := timer.NewWakeup()
	if err != nil {
		waiter.Close()
		return nil, err
	}
	e := &Engine{
		waiter: waiter, wakeup: wakeup, crowding: timer.NewCrowding(),
		exited: make(chan struct{}),
	}
	started := make(chan error)
	go func() {
		defer close(e.exited)
		defer waiter.Close()
		_, err := e.Watch(nil, wakeup.Source(), e.serveCall)
		err = errors.Join(err, o.apply())
		started <- err
		if err == nil {
			e.run()
		}
	}()
	if err := <-started; err != nil {
		wakeup.Close()
		return nil, err
	}
	return e, nil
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

// Do runs f on the pacing thread between two sends, and waits for it. f must be
// quick. After Close the thread is gone, and f runs on the caller's.
func (e *Engine) Do(f func()) {
	e.turn.Lock()
	defer e.turn.Unlock()
	if e.closed {
		f()
		return
	}
	e.post(f)
}

// post polls for the answer. A goroutine that the thread woke would queue on the
// thread's own P, and at the next yield one of the two would move to another core.
func (e *Engine) post(f func()) {
	e.call = f
	e.calling.Store(true)
	e.wakeup.Signal()
	for e.calling.Load() {
		timer.Nap()
	}
	e.call = nil
}

func (e *Engine) serveCall(pacer.Time, int) {
	if e.wakeup.Clear(); e.calling.Load() {
		e.call()
		e.calling.Store(false)
	}
}

// Close ends the thread. Remove every flow first.
func (e *Engine) Close() {
	e.turn.Lock()
	defer e.turn.Unlock()
	if e.closed {
		return
	}
	e.closed = true
	e.post(func() { e.stopped = true })
	<-e.exited
	e.wakeup.Close()
}
