// Package supervise opens a stream's outputs and keeps them open. Each is opened, and
// tried again, on a goroutine of its own, so that none holds up another.
package supervise

import (
	"context"
	"errors"
	"slices"
	"sync"

	"evenflow/internal/backoff"
	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/pipeline"
	"evenflow/internal/transport"
)

// Outputs is a stream's outputs. Release, Open, Commit, Abort and Close must not overlap;
// the other methods may be called at any time. The zero value has no outputs.
type Outputs struct {
	mu      sync.Mutex
	driver  pipeline.Driver // nil until the first Commit
	list    []*output
	formats []media.Format
	changed chan struct{} // signalled after each try to open one

	running sync.WaitGroup // keepers, and outputs that are closing
}

func outletsOf(list []*output) (outlets []*pipeline.Outlet) {
	for _, o := range list {
		outlets = append(outlets, o.outlets...)
	}
	return outlets
}

// startKeeper starts to open an output, and to keep it open.
func (s *Outputs) startKeeper(o *output) {
	ctx, stop := context.WithCancel(context.Background())
	o.stop, o.released = stop, false
	s.running.Go(func() { s.keep(ctx, o) })
}

func (s *Outputs) keep(ctx context.Context, o *output) {
	for retry := (backoff.Delay{}); ctx.Err() == nil; {
		s.mu.Lock()
		env := o.env
		s.mu.Unlock()
		opened, err := open(ctx, o.destination, env)
		switch accepted := s.report(ctx, o, opened, err); {
		case err != nil:
			backoff.Sleep(ctx, retry.Next())
		case !accepted:
			_ = opened.close(false)
		case opened.Check == nil:
			return
		default:
			if err := Watch(ctx, opened.Check); err != nil && s.report(ctx, o, nil, err) {
				_ = opened.close(false)
			}
			retry = backoff.Delay{}
		}
	}
}

// report puts the outcome of a keeper's try into effect. It reports false if the output is no longer that keeper's.
func (s *Outputs) report(ctx context.Context, o *output, opened *opened, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	o.set(opened, err)
	o.tried = true
	select {
	case s.changed <- struct{}{}:
	default:
	}
	if !slices.Contains(s.list, o) {
		return true // Commit does the rest
	}
	if opened != nil {
		opened.tune(o.env.Tuning)
		if s.formats != nil {
			opened.describe(s.formats)
		}
	}
	_ = s.driver.Apply(pipeline.Change{Outlets: outletsOf(s.list)}) // if the stream has ended, Close closes it
	return true
}

// closeLater closes outputs that are out of the pipeline. One may take seconds to write what it holds.
func (s *Outputs) closeLater(outputs []*output) {
	for _, o := range outputs {
		o.stop()
		if opened := o.open; opened != nil {
			s.running.Go(func() { _ = opened.close(true) })
		}
	}
}

// Release closes the outputs that are not among next, and stand in the way of something
// to be opened. Commit or Abort must follow.
func (s *Outputs) Release(next []transport.Destination, inTheWay func(*endpoint.Endpoint) bool) {
	var closing []*opened
	s.mu.Lock()
	for _, o := range s.list {
		if e := o.endpoint(); !slices.ContainsFunc(next, o.is) && inTheWay(&e) {
			if o.stop(); o.open != nil {
				closing = append(closing, o.open)
			}
			o.released = true
			o.set(nil, errReopening)
		}
	}
	if len(closing) > 0 {
		_ = s.driver.Apply(pipeline.Change{Outlets: outletsOf(s.list)})
	}
	s.mu.Unlock()
	for _, opened := range closing {
		_ = opened.close(false)
	}
}

// Describe tells the outputs what the stream carries.
func (s *Outputs) Describe(formats []media.Format) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.formats = formats
	for _, o := range s.list {
		if o.open != nil {
			o.open.describe(formats)
		}
	}
}

// Formats returns what Describe was last told.
func (s *Outputs) Formats() []media.Format {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.formats
}

// Notes returns the outputs' remarks for the user.
func (s *Outputs) Notes() (notes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.list {
		if o.open != nil {
			notes = append(notes, o.open.notes...)
		}
	}
	return notes
}

// Fault returns what is wrong with outputs that are sending all the same.
func (s *Outputs) Fault() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.list {
		if o.open != nil {
			err = errors.Join(err, o.open.fault)
		}
	}
	return err
}

// Close closes every output at once, when the pipeline has stopped. Unless whole is set, the stream was cut short.
func (s *Outputs) Close(whole bool) error {
	s.mu.Lock()
	all := s.list
	errs := make([]error, len(all))
	for i, o := range all {
		o.stop()
		if opened := o.open; opened != nil {
			s.running.Go(func() { errs[i] = opened.close(whole) })
		}
	}
	s.list = nil
	s.mu.Unlock()
	s.running.Wait()
	return errors.Join(errs...)
}
