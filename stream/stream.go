// Package stream relays media at a constant rate: an input, a leaky bucket, and
// outputs. An [Engine] runs any number of streams on one pacing thread.
package stream

import (
	"errors"
	"fmt"
	"sync"

	"evenflow/internal/engine"
	"evenflow/internal/meter"
	"evenflow/internal/timer"
	"evenflow/internal/udp"
	"evenflow/pacer"
)

// Stream is a running relay. Its methods are safe for concurrent use.
type Stream struct {
	setup   *setup
	thread  *engine.Engine
	batch   *udp.Batch
	started pacer.Time

	// Owned by the pacing thread.
	flow       *flow
	slot       engine.Slot
	mediaWatch *engine.Watch
	watches    []*engine.Watch

	stop func()
	done chan struct{}

	mu    sync.Mutex
	gaps  gapHistory
	final *Stats
}

// open opens the stream's sockets.
func open(s *setup) (*flow, error) {
	input, err := openNetInput(s)
	if err != nil {
		return nil, fmt.Errorf("input %q: %w", s.Input, err)
	}
	f := &flow{
		input: input, rate: s.Rate.Rate(), heard: timer.Now(), emptied: make(chan struct{}),
		spacing: meter.Spacing{Errors: meter.NewDurations(meter.Coarse)},
	}
	for i, address := range s.outputs {
		o, err := openNetOutput(s.Outputs[i], address)
		if err != nil {
			f.close()
			return nil, fmt.Errorf("output %q: %w", s.Outputs[i], err)
		}
		f.outputs = append(f.outputs, o)
	}
	f.shaper = newPacketShaper(s)
	if s.input.RTP {
		f.rtcp = newRTCPRelay(f, s.Rate)
	}
	return f, nil
}

// attach hands the flow to the pacing thread, on that thread.
func (s *Stream) attach() (err error) {
	f := s.flow
	s.slot = engine.Slot{Flow: f, Precision: s.setup.Precision}
	s.thread.Add(&s.slot)
	if s.mediaWatch, err = s.watch(f.input.media, f.receive); err != nil || f.rtcp == nil {
		return err
	}
	watch := func(socket *udp.Socket, handle func(pacer.Time, udp.Datagram)) {
		w, watchErr := s.watch(socket, handle)
		if err = errors.Join(err, watchErr); watchErr == nil {
			s.watches = append(s.watches, w)
		}
	}
	watch(f.input.control, func(now pacer.Time, d udp.Datagram) { f.rtcp.fromSender(now, d, portAbove) })
	for _, o := range f.outputs {
		watch(o.media, func(now pacer.Time, d udp.Datagram) { f.rtcp.fromReceiver(now, o, d, sharedPort) })
		if o.control != nil {
			watch(o.control, func(now pacer.Time, d udp.Datagram) { f.rtcp.fromReceiver(now, o, d, portAbove) })
		}
	}
	return err
}

func (s *Stream) watch(socket *udp.Socket, handle func(pacer.Time, udp.Datagram)) (*engine.Watch, error) {
	return s.thread.Watch(&s.slot, socket.Source(), func(now pacer.Time, limit int) {
		for _, d := range socket.Receive(s.batch, limit) {
			handle(now, d)
		}
	})
}

// readLast takes what reached the socket before the stream was told to drain,
// but does not let a flood keep it reading.
func (s *Stream) readLast() {
	const mostBatches = 128
	for range mostBatches {
		datagrams := s.flow.input.media.Receive(s.batch, engine.MaxRead)
		for _, d := range datagrams {
			s.flow.receive(timer.Now(), d)
		}
		if len(datagrams) == 0 {
			return
		}
	}
}

func (s *Stream) endInput() {
	if s.mediaWatch != nil {
		s.thread.Forget(s.mediaWatch)
		s.mediaWatch = nil
	}
	s.flow.ended = true
}

func (s *Stream) detach() {
	s.endInput()
	for _, w := range s.watches {
		s.thread.Forget(w)
	}
	s.thread.Remove(&s.slot)
}

// finish waits for the stream's end, and releases all that it holds.
func (s *Stream) finish(emptied, stopped <-chan struct{}) {
	select {
	case <-emptied:
	case <-stopped:
	}
	s.thread.Do(s.detach)
	final := s.Stats()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.final = &final
	s.flow.close()
	close(s.done)
}

// Drain stops taking input. The stream ends when what is queued has left at the rate.
func (s *Stream) Drain() {
	s.thread.Do(func() {
		if !s.flow.ended {
			s.readLast()
			s.endInput()
			s.thread.Refresh(&s.slot)
		}
	})
}

// Stop ends the stream at once, leaving what is queued unsent, and waits for that.
func (s *Stream) Stop() {
	s.stop()
	<-s.done
}

// Done is closed once the stream has ended and its sockets are closed.
func (s *Stream) Done() <-chan struct{} { return s.done }

// Notices returns what the user should know of how the stream was set up.
func (s *Stream) Notices() []string { return s.setup.notices }

// Stats returns the stream's state now or, after its end, then.
func (s *Stream) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.final != nil {
		return *s.final
	}
	stats := Stats{Rate: s.setup.Rate, Capacity: s.setup.capacity, Outputs: make([]OutputStats, 0, len(s.setup.outputs))}
	s.thread.Do(func() {
		now := timer.Now()
		stats.Uptime = now.Sub(s.started)
		s.flow.report(now, &stats)
		s.flow.spacing.Errors, s.gaps.spare = s.gaps.spare, s.flow.spacing.Errors
	})
	s.gaps.absorb(&stats)
	return stats
}
