package stream

import (
	"context"
	"errors"

	"evenflow/internal/engine"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// An input brings data to a flow on the pacing thread, where all but close is called.
type input interface {
	// connect starts watching for data.
	connect(w *wiring) error
	// cut hands over the last data, as the flow's input is to end before its time.
	cut(now pacer.Time, w *wiring)
	report(stats *Stats)
	close()
}

// wiring is a flow's place on a pacing thread. It is the real-time driver.
type wiring struct {
	*thread
	flow   *flow
	inputs []input

	slot    engine.Slot
	watches []*engine.Watch
}

func newWiring(t *thread, f *flow, inputs ...input) *wiring {
	f.link = &t.reservations
	return &wiring{thread: t, flow: f, inputs: inputs, slot: engine.Slot{Flow: f, Precision: f.setup.precision()}}
}

func (w *wiring) watch(source timer.Source, read func(now pacer.Time, limit int)) error {
	watch, err := w.Watch(&w.slot, source, read)
	if err == nil {
		w.watches = append(w.watches, watch)
	}
	return err
}

func (w *wiring) watchSocket(socket *socket.Socket, handle func(pacer.Time, socket.Datagram)) error {
	return w.watch(socket.Source(), func(now pacer.Time, limit int) {
		for _, d := range socket.Receive(w.batch, limit) {
			handle(now, d)
		}
	})
}

// connect watches the inputs and, for RTCP, the outputs.
func (w *wiring) connect() (err error) {
	for _, in := range w.inputs {
		err = errors.Join(err, in.connect(w))
	}
	for _, output := range w.flow.outputs {
		if o, ok := output.(*netOutput); ok && len(w.flow.rtcp) > 0 {
			rtcp := w.flow.rtcp[o.track]
			err = errors.Join(err, w.watchSocket(o.media, func(now pacer.Time, d socket.Datagram) { rtcp.fromReceiver(now, o, d, sharedPort) }))
			if o.control != nil {
				err = errors.Join(err, w.watchSocket(o.control, func(now pacer.Time, d socket.Datagram) { rtcp.fromReceiver(now, o, d, portAbove) }))
			}
		}
	}
	w.claimLink()
	return err
}

// claimLink reserves for a stream that is always filled before it has input, so
// that one which only turns out to be cannot take its place.
func (w *wiring) claimLink() {
	if s := w.flow.setup; s.alwaysFilled() && s.Rate != SourceRate && w.link > 0 {
		w.flow.reserve(timer.Now(), s.bitrate)
	}
}

func (w *wiring) disconnect() {
	for _, watch := range w.watches {
		w.Forget(watch)
	}
	w.watches = w.watches[:0]
}

func (w *wiring) start() (err error) {
	w.Do(func() {
		w.wirings[w] = struct{}{}
		w.Add(&w.slot)
		err = w.connect()
	})
	return err
}

func (w *wiring) wait(ctx context.Context) {
	select {
	case <-w.flow.done:
	case <-ctx.Done():
	}
	w.Do(func() {
		w.flow.finish()
		w.disconnect()
		w.Remove(&w.slot)
		w.set(timer.Now(), &w.flow.reserved, 0)
		delete(w.wirings, w)
	})
}

func (w *wiring) do(f func(now pacer.Time)) { w.Do(func() { f(timer.Now()) }) }

func (w *wiring) drain() {
	w.do(func(now pacer.Time) {
		if w.flow.finished {
			return
		}
		for _, in := range w.inputs {
			in.cut(now, w)
		}
		w.flow.draining = true
		w.flow.end(now)
		w.Refresh(&w.slot)
	})
}

func (w *wiring) report(stats *Stats) {
	for _, in := range w.inputs {
		in.report(stats)
	}
}

func (w *wiring) close() {
	for _, in := range w.inputs {
		in.close()
	}
	w.unload(w.flow.setup)
}
