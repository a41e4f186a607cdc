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

	bellMu sync.Mutex // keeps the goroutine from ringing a closed bell
	bell   *timer.Bell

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
	bell, err := timer.NewBell()
	if err != nil {
		return nil, err
	}
	f := &feed{
		cbr: cbr, release: release, bell: bell,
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
		f.bellMu.Lock()
		if f.bell != nil {
			f.bell.Ring()
		}
		f.bellMu.Unlock()
	}
}

func (f *feed) connect(w *wiring) error {
	if f.cbr != nil {
		w.flow.resume = f.resume
	}
	return w.watch(f.bell.Source(), func(now pacer.Time, limit int) { f.read(now, w.flow, limit) })
}

func (f *feed) resume() {
	if f.blocked && f.cbr.Room() > 0 {
		f.blocked = false
		f.bell.Ring()
	}
}

// read passes on about as much as limit datagrams would hold. The bell stays rung while there is more.
func (f *feed) read(now pacer.Time, to *flow, limit int) {
	if to.ended {
		f.bell.Silence()
		return
	}
	if !f.refill() {
		// The goroutine rings after it sends, so look once more after silencing.
		if f.bell.Silence(); len(f.chunks) > 0 {
			f.bell.Ring()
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
		f.bell.Silence()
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
	f.bellMu.Lock()
	defer f.bellMu.Unlock()
	f.bell.Close()
	f.bell = nil
}
