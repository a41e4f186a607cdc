package stream

import (
	"context"
	"errors"

	"evenflow/internal/engine"
	"evenflow/internal/timer"
	"evenflow/internal/udp"
	"evenflow/pacer"
)

// An input brings data to a flow on the pacing thread, where all but close is called.
type input interface {
	// connect starts watching for data.
	connect(w *wiring) error
	// cut ends the flow's input before its time.
	cut(now pacer.Time, w *wiring)
	report(stats *Stats)
	close()
}

// wiring is a flow's place on a pacing thread. It is the real-time driver.
type wiring struct {
	thread *engine.Engine
	batch  *udp.Batch
	flow   *flow
	input  input

	slot    engine.Slot
	watches []*engine.Watch
}

func (w *wiring) watch(source timer.Source, read func(now pacer.Time, limit int)) error {
	watch, err := w.thread.Watch(&w.slot, source, read)
	if err == nil {
		w.watches = append(w.watches, watch)
	}
	return err
}

func (w *wiring) watchSocket(socket *udp.Socket, handle func(pacer.Time, udp.Datagram)) error {
	return w.watch(socket.Source(), func(now pacer.Time, limit int) {
		for _, d := range socket.Receive(w.batch, limit) {
			handle(now, d)
		}
	})
}

// connect watches the input and, for RTCP, the outputs.
func (w *wiring) connect() error {
	err := w.input.connect(w)
	rtcp := w.flow.rtcp
	for _, output := range w.flow.outputs {
		if o, ok := output.(*netOutput); ok && rtcp != nil {
			err = errors.Join(err, w.watchSocket(o.media, func(now pacer.Time, d udp.Datagram) { rtcp.fromReceiver(now, o, d, sharedPort) }))
			if o.control != nil {
				err = errors.Join(err, w.watchSocket(o.control, func(now pacer.Time, d udp.Datagram) { rtcp.fromReceiver(now, o, d, portAbove) }))
			}
		}
	}
	return err
}

func (w *wiring) start() (err error) {
	w.thread.Do(func() {
		w.thread.Add(&w.slot)
		err = w.connect()
	})
	return err
}

func (w *wiring) wait(ctx context.Context) {
	select {
	case <-w.flow.done:
	case <-ctx.Done():
	}
	w.thread.Do(func() {
		w.flow.finish()
		for _, watch := range w.watches {
			w.thread.Forget(watch)
		}
		w.thread.Remove(&w.slot)
	})
}

func (w *wiring) do(f func(now pacer.Time)) { w.thread.Do(func() { f(timer.Now()) }) }

func (w *wiring) drain() {
	w.do(func(now pacer.Time) {
		if !w.flow.finished {
			w.flow.draining = true
			w.input.cut(now, w)
			w.thread.Refresh(&w.slot)
		}
	})
}

func (w *wiring) report(stats *Stats) { w.input.report(stats) }
func (w *wiring) close()              { w.input.close() }
