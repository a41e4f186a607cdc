package pacer

import (
	"errors"
	"sync"
	"time"
)

// ErrClosed is returned for an item submitted after [Queue.Close].
var ErrClosed = errors.New("pacer: the queue is closed")

// MaxRunning is how many calls of a Queue's function may be unfinished. At that
// many the queue waits, so a function that hangs cannot use up memory.
const MaxRunning = 10_000

// goTimerTolerance covers Go's timers, which round a wait up to a millisecond.
const goTimerTolerance = 2 * time.Millisecond

// Queue runs a [Bucket] on the real clock. It is safe for concurrent use.
//
// It waits on Go's timers, so above some 500 items a second they leave in
// groups of up to 2 ms of work. The rate is still exact.
type Queue[T any] struct {
	origin time.Time
	wake   chan struct{}
	done   chan struct{}

	mu     sync.Mutex
	bucket *Bucket[T]
	closed bool
}

// NewQueue starts a queue that calls do for each item when it is due. Each call
// has its own goroutine, so a slow one does not hold up the next. It panics if
// c has no rate.
func NewQueue[T any](c Config, do func(T)) *Queue[T] {
	c.Tolerance = max(c.Tolerance, goTimerTolerance)
	q := &Queue[T]{
		origin: time.Now(),
		wake:   make(chan struct{}, 1),
		done:   make(chan struct{}),
		bucket: NewBucket[T](c),
	}
	go q.run(do)
	return q
}

// Submit accepts an item, or refuses it with [ErrFull] or [ErrClosed]. It never waits.
func (q *Queue[T]) Submit(item T, size Size) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	if q.bucket.Len() == 0 {
		q.wakeUp()
	}
	return q.bucket.Push(q.now(), item, size)
}

// Close refuses further items, and returns once every accepted item has been
// released at the rate and its call has returned.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.wakeUp()
	<-q.done
}

func (q *Queue[T]) now() Time { return Time(time.Since(q.origin)) }

func (q *Queue[T]) wakeUp() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *Queue[T]) run(do func(T)) {
	defer close(q.done)
	var calls sync.WaitGroup
	defer calls.Wait()
	running := make(chan struct{}, MaxRunning)
	for {
		q.mu.Lock()
		item, released := q.bucket.Pop(q.now())
		due, closed := q.bucket.Due(), q.closed
		q.mu.Unlock()

		switch {
		case released:
			running <- struct{}{}
			calls.Go(func() {
				defer func() { <-running }()
				do(item)
			})
		case due != Never:
			time.Sleep(due.Sub(q.now()))
		case closed:
			return
		default:
			<-q.wake
		}
	}
}
