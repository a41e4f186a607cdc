package supervise

import (
	"context"
	"slices"
	"time"

	"evenflow/internal/endpoint"
	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/transport"
)

// stragglerWait is how long an unattended stream waits for its other outputs once one is open.
const stragglerWait = 200 * time.Millisecond

// Pending is a list of outputs that is not on air yet.
type Pending struct {
	list     []*output
	fresh    []*output // those that are new
	required []*output // those that it cannot go on air without
}

// Open opens the destinations that are not open already, and changes nothing that is on air. They must all open,
// unless the stream is unattended. Then one is enough, but an output that is on air gives way only to new
// ones that have all opened. Commit or Abort must follow, even after an error.
func (s *Outputs) Open(ctx context.Context, destinations []transport.Destination, env transport.Env) (*Pending, error) {
	p := s.start(destinations, env)
	stragglers := time.After(stragglerWait)
	for {
		s.mu.Lock()
		decided, err := p.outcome(stragglers == nil)
		s.mu.Unlock()
		if decided {
			return p, err
		}
		select {
		case <-s.changed:
		case <-stragglers:
			stragglers = nil
		case <-ctx.Done():
			return p, ctx.Err()
		}
	}
}

func (s *Outputs) start(destinations []transport.Destination, env transport.Env) *Pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{}, 1)
	}
	p, running := &Pending{}, s.list
	for _, d := range destinations {
		if i := slices.IndexFunc(running, func(o *output) bool { return !o.released && o.is(d) }); i >= 0 {
			if o := running[i]; o.open == nil { // the new settings may be what it needed
				o.stop()
				o.env, o.tried = env, false
				s.startKeeper(o)
			}
			p.list = append(p.list, running[i])
			continue
		}
		o := newOutput(d, env)
		p.list, p.fresh = append(p.list, o), append(p.fresh, o)
		s.startKeeper(o)
	}
	if !env.Unattended || env.Whole {
		p.required = p.list
	} else if slices.ContainsFunc(running, func(o *output) bool { return o.open != nil && !slices.Contains(p.list, o) }) {
		p.required = p.fresh
	}
	return p
}

// outcome reports whether it is known if p can go on air, and if not why.
// Once waitedEnough is set, outputs that it can do without are not waited for.
func (p *Pending) outcome(waitedEnough bool) (decided bool, err error) {
	untried, isOpen := func(o *output) bool { return !o.tried }, func(o *output) bool { return o.open != nil }
	needed := p.required
	if !slices.ContainsFunc(p.list, isOpen) {
		needed = p.list
	}
	if slices.ContainsFunc(needed, untried) {
		return false, nil
	}
	for _, o := range needed {
		if e := o.endpoint(); !isOpen(o) {
			return true, e.OutputError(o.err)
		}
	}
	return waitedEnough || !slices.ContainsFunc(p.list, untried), nil
}

// Abort closes what Open opened, if p is not nil, and opens again what Release closed.
func (s *Outputs) Abort(p *Pending) {
	var closing []*opened
	s.mu.Lock()
	if p != nil {
		for _, o := range p.fresh {
			if o.stop(); o.open != nil {
				closing = append(closing, o.open)
			}
		}
	}
	s.mu.Unlock()
	for _, opened := range closing {
		_ = opened.close(false)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.list {
		if o.released {
			s.startKeeper(o)
		}
	}
}

// Commit puts pending outputs on air, in one step with the rest of a change. After an error, call Abort.
func (s *Outputs) Commit(p *Pending, env transport.Env, driver pipeline.Driver, change pipeline.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range p.list {
		e := o.endpoint()
		if err := settings.LoopsBack(&e, &env.Input); err != nil { // the input's name may have been looked up since
			return &endpoint.SettingError{Key: "outputs", Err: err}
		}
	}
	for _, o := range p.fresh {
		if o.open != nil {
			o.open.tune(env.Tuning)
			if s.formats != nil {
				o.open.describe(s.formats)
			}
		}
	}
	change.Outlets = outletsOf(p.list)
	if err := driver.Apply(change); err != nil {
		return err
	}
	s.closeLater(slices.DeleteFunc(s.list, func(o *output) bool { return slices.Contains(p.list, o) }))
	s.driver, s.list = driver, p.list
	for _, o := range s.list {
		if o.env = env; o.open != nil && !slices.Contains(p.fresh, o) {
			o.open.tune(env.Tuning)
		}
	}
	return nil
}
