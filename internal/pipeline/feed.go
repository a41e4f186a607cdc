package pipeline

import (
	"sync"
	"sync/atomic"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/mpegts"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// feedSize is how much a feed's goroutine may read ahead.
const feedSize = 1 << 20

// feed brings a Reader's data to the pacing thread. A goroutine makes the blocking reads, and
// waits while the queue is full. The thread takes what has gathered in batches, as it does from a socket.
type feed struct {
	inlet  *Inlet
	queue  *handover
	err    atomic.Pointer[error] // set after the last push
	space  chan struct{}
	closed chan struct{}

	signalled atomic.Bool // the thread knows that there is more to take
	wakeupMu  sync.Mutex  // keeps the goroutine from signalling a wake-up that is closed
	wakeup    *timer.Wakeup

	blocked bool // there is data, and the shaper has no room for it; owned by the thread
}

// startFeed starts reading the inlet's Reader, if it has one and has not started yet.
func (in *Inlet) startFeed() error {
	if in.reader == nil || in.feed != nil {
		return nil
	}
	wakeup, err := timer.NewWakeup()
	if err != nil {
		return err
	}
	f := &feed{inlet: in, queue: newHandover(feedSize), wakeup: wakeup, space: make(chan struct{}, 1), closed: make(chan struct{})}
	in.feed, in.pollers = f, []Poller{{Source: wakeup.Source(), Read: f.deliver}}
	go func() {
		if err := f.read(); err != nil {
			f.err.Store(&err)
			f.wake()
		}
	}()
	return nil
}

// read fills the queue until the reader fails or the feed is closed.
func (f *feed) read() error {
	for began := (time.Time{}); ; {
		buffer, ok := f.queue.reserve(datagram.MaxSize)
		if !ok {
			select {
			case <-f.space:
				continue
			case <-f.closed:
				return nil
			}
		}
		d, err := f.inlet.reader.Read(buffer)
		if err != nil {
			return err
		}
		if began.IsZero() {
			began = time.Now()
		}
		if wait := d.Arrived.Sub(0) - time.Since(began); wait > 0 {
			select {
			case <-time.After(wait):
			case <-f.closed:
				return nil
			}
		}
		f.queue.push(&d, d.Data)
		f.wake()
	}
}

func (f *feed) wake() {
	if f.signalled.Swap(true) {
		return
	}
	f.wakeupMu.Lock()
	defer f.wakeupMu.Unlock()
	select {
	case <-f.closed:
	default:
		f.wakeup.Signal()
	}
}

// deliver passes on up to limit datagrams, or as many bytes as those would hold.
// The wake-up stays signalled while there is more.
func (f *feed) deliver(now pacer.Time, _ *socket.Batch, limit int) (taken int) {
	in, err := f.inlet, f.err.Load()
	batch := f.queue.front()
	switch {
	case in.ended:
		f.wakeup.Clear()
	case len(batch) == 0 && err != nil:
		in.end(now, *err)
	case len(batch) == 0:
		f.wakeup.Clear()
		f.signalled.Store(false)
		// The goroutine may have pushed since the look, and found the flag still set.
		if (len(f.queue.front()) > 0 || f.err.Load() != nil) && !f.signalled.Swap(true) {
			f.wakeup.Signal()
		}
	default:
		const usualSize = 7 * mpegts.PacketSize
		for budget := limit * usualSize; taken < min(len(batch), limit) && budget > 0; taken++ {
			size := len(batch[taken].Data)
			if !in.pour(now, &batch[taken], budget) {
				break
			}
			budget -= size
		}
		if f.queue.pop(taken); taken > 0 {
			signal(f.space)
		}
		if f.blocked = in.endpoint.ByteStream && in.pipeline.room() == 0; f.blocked {
			f.wakeup.Clear()
		}
	}
	return taken
}

// resume goes on delivering once the shaper has room again.
func (f *feed) resume() {
	if f.blocked && f.inlet.pipeline.room() > 0 {
		f.blocked = false
		f.wakeup.Signal()
	}
}

func (f *feed) close() {
	f.wakeupMu.Lock()
	defer f.wakeupMu.Unlock()
	close(f.closed)
	f.wakeup.Close()
}
