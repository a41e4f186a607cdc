package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/stats"
	"evenflow/pacer"
)

const (
	// A spool holds spoolTime of the stream, up to largestSpool.
	spoolTime    = 2 * time.Second
	largestSpool = 48 << 20
	// One that makes its writer wait needs only enough to keep both sides busy, and stays in the cache.
	waitingSpool = 1 << 20

	// gatherTime is how long datagrams gather for a sink that nobody waits on. That saves
	// a system call for each, and the pacing thread need not wake a goroutine.
	gatherTime = 10 * time.Millisecond
	// closePatience is how long closing waits for a sink that makes no progress.
	closePatience = 5 * time.Second
)

var errUnread = errors.New("nothing is reading it, so its last data is unwritten")

// Sink is an output whose writes can block or allocate. One goroutine calls Write and then Close.
type Sink interface {
	// Write writes datagrams in order, and returns how many it wrote whole. The error is why the
	// rest were lost. It is called again with later ones. It should give up waiting once ctx is done.
	Write(ctx context.Context, batch []datagram.Datagram) (int, error)
	// Report sets the sink's own figures. It is called on the pacing thread, and must not block.
	Report(s *stats.Output)
	// Close finishes the output. Unless whole is set, the stream was cut short or has a gap.
	Close(whole bool) error
}

// SpoolOptions say how a spool treats its two sides.
type SpoolOptions struct {
	// Gathers is set if nobody waits on the sink, so that datagrams may be written in batches.
	Gathers bool
	// Waits makes a Write wait for room. It is for the virtual clock.
	Waits bool
}

// Spool is an [Output] that hands datagrams to a goroutine, which writes them to a Sink.
type Spool struct {
	NoPeer
	SpoolOptions
	sink Sink

	size    int                      // of the newest queue; owned by the caller of Resize
	resized atomic.Pointer[handover] // to move on to
	// Owned by the pipeline.
	queue    *handover
	lastSize int
	full     uint64

	idle         atomic.Bool // the goroutine has to be woken for the next datagram
	wake, space  chan struct{}
	closing      atomic.Bool
	giveUp       context.CancelFunc
	exited       chan struct{}
	sent, failed atomic.Uint64 // since the last Collect
	handled      atomic.Uint64
	lastError    atomic.Pointer[error]
	down         atomic.Bool
}

// NewSpool starts a spool for a stream of the given rate.
func NewSpool(sink Sink, rate pacer.Bitrate, o SpoolOptions) *Spool {
	s := &Spool{SpoolOptions: o, sink: sink, wake: make(chan struct{}, 1), space: make(chan struct{}, 1), exited: make(chan struct{})}
	s.size = s.sizeFor(rate)
	s.queue = newHandover(s.size)
	ctx, cancel := context.WithCancel(context.Background())
	s.giveUp = cancel
	go s.run(ctx, s.queue)
	return s
}

func (s *Spool) sizeFor(rate pacer.Bitrate) int {
	if s.Waits {
		return waitingSpool
	}
	return max(int(min(rate.Rate().SizeIn(spoolTime), largestSpool)), leastHandover)
}

// Resize fits the spool to a new rate, and keeps what it holds. One goroutine at a time may call it.
func (s *Spool) Resize(rate pacer.Bitrate) {
	if size := s.sizeFor(rate); size != s.size {
		s.size = size
		s.resized.Store(newHandover(size))
	}
}

// Stage implements Output.
func (s *Spool) Stage(*datagram.Datagram) {}

// State implements Output.
func (s *Spool) State() State {
	if s.down.Load() {
		return Failed
	}
	if _, ok := s.queue.reserve(s.lastSize); !ok && !s.Waits {
		return Full
	}
	return Ready
}

// Write implements Output. A sink that has failed still gets datagrams, as that is how it tries again.
func (s *Spool) Write(_ pacer.Time, d *datagram.Datagram) {
	if s.resized.Load() != nil {
		next := s.resized.Swap(nil)
		s.queue.next.Store(next)
		s.queue = next
	}
	s.lastSize = len(d.Data)
	room, ok := s.queue.reserve(len(d.Data))
	for ; !ok && s.Waits; room, ok = s.queue.reserve(len(d.Data)) {
		signal(s.wake)
		<-s.space
	}
	if !ok {
		s.full++
		return
	}
	copy(room, d.Data)
	s.queue.push(d, room)
	if s.idle.Load() || s.Gathers && s.queue.crowded() {
		signal(s.wake)
	}
}

// Collect implements Output.
func (s *Spool) Collect(_ pacer.Time, to *stats.Output) {
	to.Sent += s.sent.Swap(0)
	to.Failed += s.failed.Swap(0)
	to.Full, s.full = to.Full+s.full, 0
	if err := s.lastError.Load(); err != nil {
		to.LastError = *err
	}
	to.Down = s.down.Load()
	s.sink.Report(to)
}

func (s *Spool) run(ctx context.Context, queue *handover) {
	defer close(s.exited)
	gather := time.NewTimer(gatherTime)
	defer gather.Stop()
	for {
		// These two are read first, so that a queue found empty afterwards has had its last push.
		closing, next := s.closing.Load(), queue.next.Load()
		switch batch := queue.front(); {
		case len(batch) > 0:
			s.idle.Store(false)
			s.write(ctx, batch)
			queue.pop(len(batch))
			signal(s.space)
			if s.Gathers && !closing && !queue.crowded() {
				gather.Reset(gatherTime)
				select {
				case <-gather.C:
				case <-s.wake:
				}
			}
		case next != nil:
			queue = next
		case closing:
			return
		case s.idle.Swap(true): // the first time round it only looks once more
			<-s.wake
		}
	}
}

func (s *Spool) write(ctx context.Context, batch []datagram.Datagram) {
	const mostAtOnce = 256 // so that Close sees a slow sink make progress
	for part := range slices.Chunk(batch, mostAtOnce) {
		n, err := s.sink.Write(ctx, part)
		if err != nil {
			s.lastError.Store(&err)
		}
		s.sent.Add(uint64(n))
		s.failed.Add(uint64(len(part) - n))
		s.down.Store(err != nil)
		s.handled.Add(1)
	}
}

// Close writes what is left, and closes the sink. Call it once the spool is in no running pipeline.
func (s *Spool) Close(whole bool) error {
	defer s.giveUp()
	s.closing.Store(true)
	signal(s.wake)
	for {
		before := s.handled.Load()
		patience := closePatience
		if !whole && !s.Gathers {
			patience /= 50 // whoever stopped the stream does not want to wait for a reader
		}
		select {
		case <-s.exited:
			return s.sink.Close(whole && s.lastError.Load() == nil)
		case <-time.After(patience):
		}
		if s.handled.Load() == before {
			go func() {
				<-s.exited
				_ = s.sink.Close(false)
			}()
			return errUnread
		}
	}
}
