package daemon

import (
	"context"
	"reflect"
	"slices"
	"time"

	"evenflow/internal/config"
	"evenflow/internal/endpoint"
	"evenflow/internal/settings"
)

// applyPatience is how long a start or a reload waits for the streams. A long file takes longer to vet.
const applyPatience = 3 * time.Second

// applyStreams gives each stream of a file to a runner, and retires the others.
func (d *Daemon) applyStreams(file *config.File) {
	runners, removed := d.match(file)
	changes := make([]*change, len(runners))
	for i, s := range file.Streams {
		if changes[i] = newChange(s.Name, file.Settings[i]); runners[i] == nil {
			runners[i] = newRunner(d, changes[i])
			d.running.Go(runners[i].run)
		}
	}
	order(runners, changes, removed)
	for _, r := range removed {
		r.retire()
	}
	for i, r := range runners {
		r.configure(changes[i])
	}
	d.mu.Lock()
	d.file, d.runners = file, runners
	d.mu.Unlock()

	patience, cancel := context.WithTimeout(d.ctx, applyPatience)
	defer cancel()
	for _, c := range changes {
		select {
		case <-c.tried.Done():
		case <-patience.Done():
		}
	}
}

// match returns the runner that each stream of a file has now, or nil, and the runners that are left over.
// A stream is known by its name. A new name with the input of one that has gone is that stream renamed.
func (d *Daemon) match(file *config.File) (runners, removed []*runner) {
	byName := map[string]int{}
	for i, s := range file.Streams {
		byName[s.Name] = i
	}
	runners = make([]*runner, len(file.Streams))
	byInput := map[string][]*runner{}
	for i, s := range d.file.Streams {
		if at, stays := byName[s.Name]; stays {
			runners[at] = d.runners[i]
		} else {
			byInput[s.Input] = append(byInput[s.Input], d.runners[i])
		}
	}
	for i, s := range file.Streams {
		if gone := byInput[s.Input]; runners[i] == nil && len(gone) > 0 {
			runners[i], byInput[s.Input] = gone[0], gone[1:]
		}
	}
	for _, gone := range byInput {
		removed = append(removed, gone...)
	}
	return runners, removed
}

// takesDestination reports whether a stream is to send where another does now, and will not after its change.
func takesDestination(taker, holder *settings.Settings, next *change) bool {
	sendsTo := func(s *settings.Settings, e *endpoint.Endpoint) bool {
		return slices.ContainsFunc(s.Outputs, func(o endpoint.Endpoint) bool { return o.SharesDestination(&e.Claims) })
	}
	return slices.ContainsFunc(holder.Outputs, func(e endpoint.Endpoint) bool {
		return sendsTo(taker, &e) && (next == nil || !sendsTo(next.Settings, &e))
	})
}

// order makes each change wait for the streams that hold a port, a file or a destination that it needs. A stream that both
// holds and needs such a thing, as when two swap ports, might wait for ever, so it lets go first and starts again.
func order(runners []*runner, changes []*change, removed []*runner) {
	type holder struct {
		*settings.Settings
		runner *runner
		ended  <-chan struct{}
		change *change // nil if it is removed
	}
	var holders []holder
	index := settings.Index{}
	for i, r := range slices.Concat(runners, removed) {
		h := holder{runner: r}
		if i < len(changes) {
			h.change = changes[i]
		}
		if h.Settings, h.ended = r.display.holds(); h.Settings != nil && (h.change == nil || !reflect.DeepEqual(h.Settings, h.change.Settings)) {
			index.Add(len(holders), h.Settings)
			holders = append(holders, h)
		}
	}
	needs := map[*change][]holder{}
	for i, c := range changes {
		for _, j := range index.Near(c.Settings) {
			if h := holders[j]; h.runner != runners[i] && (c.ClashWith(h.Settings, "") != nil || takesDestination(c.Settings, h.Settings, h.change)) {
				needs[c] = append(needs[c], h)
			}
		}
	}
	for c, held := range needs {
		for _, h := range held {
			if h.change != nil && len(needs[h.change]) == 0 {
				c.after, h.change.yields = append(c.after, h.change.tried.Done()), true
				continue
			}
			if c.after = append(c.after, h.ended); h.change != nil {
				h.change.restarts = true
			}
		}
	}
}
