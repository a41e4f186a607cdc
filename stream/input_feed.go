package stream

import (
	"errors"
	"io"
	"sync"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// feedChunks is how many chunks a feed's goroutine may read ahead.
const feedChunks = 16

// feed brings a source to the pacing thread. A goroutine does the blocking reads,
// and waits when the thread has no room: that is the back-pressure.
type feed struct {
	cbr     *mpegts.Shaper // nil if the source is timed
	release func()         // closes the source

	chunks chan fed
	spare  chan []byte
	closed chan struct{}

	wakeupMu sync.Mutex // keeps the goroutine from signalled a closed wakeup
	wakeup   *timer.Wakeup

	// Owned by the pacing thread.
	current fed
	blocked bool // there is data, and no room for it
}

type fed struct {
	chunk
	buffer []byte
	err    error
}

func startFeed(from source, cbr *mpegts.Shaper, release func()) (*feed, error) {
	wakeup, err := timer.NewWakeup()
	if err != nil {
		return nil, err
	}
	f := &feed{
		cbr: cbr, release: release, wakeup: wakeup,
		chunks: make(chan fed, feedChunks), spare: make(chan []byte, feedChunks), closed: make(chan struct{}),
	}
	for range feedChunks {
		f.spare <- make([]byte, mpegts.MaxWrite)
	}
	go f.pump(from)
	return f, nil
}

func (f *feed) pump(from source) {
	var began time.Time
	for next := (fed{}); next.err == nil; {
		select {
		case next.buffer = <-f.spare:
		case <-f.closed:
			return
		}
		next.chunk, next.err = from.read(next.buffer)
		if began.IsZero() {
			began = time.Now()
		}
		if wait := next.due.Sub(0) - time.Since(began); next.timed && wait > 0 {
			select {
			case <-time.After(wait):
			case <-f.closed:
				return
			}
		}
		f.chunks <- next // never blocks: there are only so many buffers
		f.wakeupMu.Lock()
		if f.wakeup != nil {
			f.wakeup.Signal()
		}
		f.wakeupMu.Unlock()
	}
}

func (f *feed) connect(w *wiring) error {
	if f.cbr != nil {
		w.flow.resume = f.resume
	}
	return w.watch(f.wakeup.Source(), func(now pacer.Time, limit int) { f.read(now, w.flow, limit) })
}

func (f *feed) resume() {
	if f.blocked && f.cbr.Room() > 0 {
		f.blocked = false
		f.wakeup.Signal()
	}
}

// read passes on about as much as limit datagrams would hold. The wakeup stays woken while there is more.
func (f *feed) read(now pacer.Time, to *flow, limit int) {
	if to.ended {
		f.wakeup.Clear()
		return
	}
	if !f.refill() {
		// The goroutine rings after it sends, so look once more after silencing.
		if f.wakeup.Clear(); len(f.chunks) > 0 {
			f.wakeup.Signal()
		}
		return
	}
	if err := f.current.err; err != nil {
		if !errors.Is(err, io.EOF) {
			to.inputErr = err
		}
		to.end(now)
		return
	}
	f.current.pour(now, to, f.cbr, limit*7*mpegts.PacketSize)
	if f.blocked = f.cbr != nil && f.cbr.Room() == 0; f.blocked {
		f.wakeup.Clear()
	}
}

// refill reports whether there is a chunk, or an error, in hand.
func (f *feed) refill() bool {
	if f.current.buffer != nil && !f.current.spent {
		return true
	}
	if f.current.buffer != nil {
		f.spare <- f.current.buffer
		f.current = fed{}
	}
	select {
	case f.current = <-f.chunks:
		return true
	default:
		return false
	}
}

func (f *feed) cut(pacer.Time, *wiring) {
	if f.cbr != nil {
		f.cbr.Cut()
	}
}

func (f *feed) report(*Stats) {}

func (f *feed) close() {
	close(f.closed)
	f.release()
	f.wakeupMu.Lock()
	defer f.wakeupMu.Unlock()
	f.wakeup.Close()
	f.wakeup = nil
}
