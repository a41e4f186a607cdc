package stream

import (
	"io"
	"sync/atomic"
)

// writeBehind makes writes on a goroutine of its own. The kernel takes as long
// to store a conversion's output as we take to make it, so the two share the work.
type writeBehind struct {
	full, spare chan []byte
	failure     atomic.Pointer[error]
	done        chan struct{}
}

func (w *writeBehind) start(to io.Writer) {
	const buffers = 4
	w.full, w.spare, w.done = make(chan []byte, buffers), make(chan []byte, buffers), make(chan struct{})
	for range buffers {
		w.spare <- nil
	}
	go func() {
		defer close(w.done)
		for b := range w.full {
			if _, err := to.Write(b); err != nil {
				w.failure.CompareAndSwap(nil, &err)
			}
			w.spare <- b
		}
	}()
}

// Write returns the error of an earlier write, if there was one.
func (w *writeBehind) Write(b []byte) (int, error) {
	w.full <- append((<-w.spare)[:0], b...)
	return len(b), w.err()
}

func (w *writeBehind) wait() error {
	close(w.full)
	<-w.done
	return w.err()
}

func (w *writeBehind) err() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}
