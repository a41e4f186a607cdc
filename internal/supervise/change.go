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
type Pending struct{ list, fresh []*output }

// Open opens the destinations that are not open already, and changes nothing that is on air. An unattended
// stream needs one output to open, and any other stream all. Commit or Abort must follow, even after an error.
func (s *Outputs) Open(ctx context.Context, destinations []transport.Destination, env transport.Env) (*Pending, error) {
	p := s.start(destinations, env)
	needsAll := !env.Unattended || env.Whole
	stragglers := time.After(stragglerWait)
	for {
		s.mu.Lock()
		allTried, anyOpen, err := p.progress()
		s.mu.Unlock()
		switch {
		case allTried && (needsAll || !anyOpen):
			return p, err
		case !needsAll && anyOpen && (allTried || stragglers == nil):
			return p, nil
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
	p, running := &Pending{}, s.all()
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
	return p
}

// progress also returns why the first output that is down is so.
func (p *Pending) progress() (allTried, anyOpen bool, err error) {
	allTried = true
	for _, o := range p.list {
		allTried, anyOpen = allTried && o.tried, anyOpen || o.open != nil
		if e := o.endpoint(); o.open == nil && err == nil {
			err = e.OutputError(o.err)
		}
	}
	return allTried, anyOpen, err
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
	for _, o := range s.wanted {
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
	wanted, outgoing := s.wanted, s.outgoing
	s.wanted, s.outgoing = p.list, p.outgoing(s.all(), &env.Input)
	done := s.takeReplaced()
	change.Outlets = s.outlets()
	if err := driver.Apply(change); err != nil {
		s.wanted, s.outgoing = wanted, outgoing
		return err
	}
	s.driver = driver
	s.closeLater(done)
	for _, o := range s.all() {
		if o.env = env; o.open != nil && !slices.Contains(p.fresh, o) {
			o.open.tune(env.Tuning)
		}
	}
	return nil
}

// outgoing returns those of the running outputs that p leaves out, and sets what each waits for.
func (p *Pending) outgoing(running []*output, input *endpoint.Endpoint) []*output {
	left := slices.DeleteFunc(running, func(o *output) bool { return slices.Contains(p.list, o) })
	for _, o := range left {
		stillWanted := slices.DeleteFunc(slices.Clone(o.waitsFor), func(next *output) bool { return !slices.Contains(p.list, next) })
		o.waitsFor = slices.Concat(stillWanted, p.fresh)
		e := o.endpoint()
		doubles := slices.ContainsFunc(p.list, func(next *output) bool {
			theirs := next.endpoint()
			return e.SharesDestination(&theirs.Claims)
		})
		if doubles || settings.LoopsBack(&e, input) != nil {
			o.waitsFor = nil
		}
	}
	return left
}
