package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"evenflow/internal/socket"
	"evenflow/pacer"
)

// ErrNeedsRestart is a change that a running stream cannot make.
var ErrNeedsRestart = errors.New("that change needs the stream to be restarted")

// Update changes a running stream's rate, buffer, burst, precision, priority,
// urgent packets, idle policy or outputs, and keeps what is queued. For any other
// change it returns [ErrNeedsRestart]. If the config is refused, or an output
// cannot be opened, nothing has changed.
func (s *Stream) Update(ctx context.Context, c Config) error {
	next, err := c.setUp()
	if err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	w, live := s.driver.(*wiring)
	if !s.setup.canBecome(next) {
		return ErrNeedsRestart
	}
	same := next.Config
	if same.Appends = s.setup.Appends; reflect.DeepEqual(same, s.setup.Config) {
		return nil
	}
	if !live || s.ended {
		return ErrNeedsRestart
	}
	if s.file != nil && s.file.regular() && !s.file.holdsCapture() && next.Rate < s.setup.Rate {
		if err := vet(ctx, *next, s.file); err != nil {
			return err
		}
	}
	return s.change(w, next)
}

// canBecome reports whether two setups differ only in what can change in place.
func (s *setup) canBecome(next *setup) bool {
	c := next.Config
	c.Rate, c.Buffer, c.Burst, c.Precision, c.Priority = s.Rate, s.Buffer, s.Burst, s.Precision, s.Priority
	c.Urgent, c.OnIdle, c.Outputs, c.Force, c.Appends = s.Urgent, s.OnIdle, s.Outputs, s.Force, s.Appends
	return reflect.DeepEqual(c, s.Config) && reflect.DeepEqual(next.formats, s.formats) && reflect.DeepEqual(next.listens, s.listens) &&
		next.publishToken == s.publishToken && next.viewToken == s.viewToken && next.packets == s.packets &&
		(next.Rate == SourceRate) == (s.Rate == SourceRate) && (next.mode == s.mode || s.input.kind == file)
}

func (s *Stream) change(w *wiring, next *setup) (err error) {
	old := s.setup
	next.mode, next.filter, next.recording = old.mode, old.filter, old.recording
	// There has to be room for all that may be waiting now.
	next.storage, next.hadUrgent = max(next.capacity, old.storage), old.hadUrgent || len(old.Urgent) > 0
	var fresh shaper
	if cbr, ok := s.flow.shaper.(*tsShaper); ok {
		fresh = newTSShaper(next, cbr.cbr.Input)
	} else {
		fresh = newShaper(next, 0)
	}
	outputs, err := s.openOutputs(next, s.outputs)
	if err != nil {
		return err
	}
	list := outputs.inOrder(next)
	viewers := viewersAmong(list)
	s.mu.Lock()
	for _, v := range viewers {
		if v.configure(next); s.formats != nil && !slices.Contains(s.flow.viewers, v) {
			v.sink.describe(s.formats)
		}
	}
	s.mu.Unlock()
	w.do(func(pacer.Time) {
		if s.flow.finished {
			return
		}
		w.disconnect()
		s.flow.shaper.adopt(fresh)
		s.flow.configure(next, list, viewers)
		w.slot.Precision = next.precision()
		err = w.connect()
		w.Refresh(&w.slot)
	})
	w.load.Add(loadOf(s.flow.setup) - loadOf(old))

	removed := maps.Clone(s.outputs)
	maps.DeleteFunc(removed, func(text string, o *opened) bool { return outputs[text] == o })
	s.mu.Lock()
	s.setup, s.outputs = next, outputs
	s.mu.Unlock()
	return errors.Join(err, removed.close(true), s.describe())
}

// CheckInterfaces looks whether the network interfaces that a stream names are
// still those that it opened. An output whose interface was made anew is opened
// again. If the input's has gone, the stream has to be restarted, and the error says why.
func (s *Stream) CheckInterfaces() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	w, live := s.driver.(*wiring)
	if !live || s.ended {
		return nil
	}
	if s.setup.input.kind == network {
		if now, err := s.setup.input.address.InterfaceIndex(); err != nil {
			return s.setup.inputFault(err)
		} else if now != s.inputInterface {
			return s.setup.inputFault(errors.New("its interface was replaced"))
		}
	}
	if slices.ContainsFunc(s.setup.outputs, func(e endpoint) bool { return s.outputs[e.text].stale(e.address) }) {
		next := *s.setup
		if err := s.change(w, &next); err != nil {
			return fmt.Errorf("reopening an output: %w", err)
		}
	}
	return nil
}

// stale reports whether an output's interface is back under another index.
func (o *opened) stale(a socket.Address) bool {
	now, err := a.InterfaceIndex()
	return err == nil && now != o.device
}
