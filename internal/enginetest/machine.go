// Package enginetest runs the real pacing loop in virtual time.
package enginetest

import (
	"slices"
	"testing"
	"time"

	"evenflow/internal/engine"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// pollTime is what it costs to look for input and find none.
const pollTime = 5 * time.Microsecond

// Machine is an engine.Host with a virtual clock, and the loop that runs on it. Sending and reading take no time.
type Machine struct {
	*engine.Loop
	// Late, if set, returns how late each sleep ends.
	Late func() time.Duration
	// Slept is the time for which the loop has given up the CPU, and Yields how often it has yielded.
	Slept  time.Duration
	Yields int

	now, limit pacer.Time
	sources    map[timer.Source]*source
	watched    []*source
	ready      []int32
}

type source struct {
	isReady func() bool
	token   int32
}

// NewMachine returns a machine whose clock stands at one minute.
func NewMachine() *Machine {
	m := &Machine{now: pacer.Time(time.Minute), sources: map[timer.Source]*source{}}
	m.Loop = engine.NewLoop(host{m})
	return m
}

// NewSource returns a source that is ready whenever isReady says so.
func (m *Machine) NewSource(t testing.TB, isReady func() bool) timer.Source {
	wakeup, err := timer.NewWakeup() // only for a value of its own
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(wakeup.Close)
	m.sources[wakeup.Source()] = &source{isReady: isReady}
	return wakeup.Source()
}

// Run runs the loop for so long. A send that is under way may take it a few microseconds further, which the next Run makes up.
func (m *Machine) Run(d time.Duration) {
	for m.limit = max(m.limit, pacer.Time(time.Minute)).Add(d); m.now < m.limit; {
		m.Step()
	}
}

// Stall moves the clock on while the loop does not run.
func (m *Machine) Stall(d time.Duration) {
	m.limit = max(m.limit, pacer.Time(time.Minute)).Add(d)
	m.now = max(m.now, m.limit)
}

// Spend moves the clock on from inside a send or a read, which then takes that long.
func (m *Machine) Spend(d time.Duration) { m.now = m.now.Add(d) }

// Do runs f at once, as the loop is between two steps.
func (m *Machine) Do(f func()) { f() }

type host struct{ m *Machine }

func (h host) Now() pacer.Time { return h.m.now }
func (h host) Yield()          { h.m.Yields++ }

func (h host) SpinUntil(t pacer.Time) pacer.Time {
	h.m.now = max(h.m.now, t)
	return h.m.now
}

func (h host) sleep(now, until pacer.Time) {
	m := h.m
	if until <= m.limit && m.Late != nil {
		until = until.Add(m.Late())
	} else {
		until = min(until, m.limit) // as if a signal had come, so that the test can go on
	}
	m.now = max(m.now, until)
	m.Slept += m.now.Sub(now)
}

func (h host) Wait(now, until pacer.Time) []int32 {
	m := h.m
	m.ready = m.ready[:0]
	for _, s := range m.watched {
		if s.isReady() {
			m.ready = append(m.ready, s.token)
		}
	}
	switch {
	case len(m.ready) > 0:
	case until > now:
		h.sleep(now, until)
	default:
		m.Spend(pollTime)
	}
	return m.ready
}

func (h host) Watch(s timer.Source, token int32) error {
	h.m.sources[s].token = token
	h.m.watched = append(h.m.watched, h.m.sources[s])
	return nil
}

func (h host) Forget(s timer.Source) {
	h.m.watched = slices.DeleteFunc(h.m.watched, func(w *source) bool { return w == h.m.sources[s] })
}
