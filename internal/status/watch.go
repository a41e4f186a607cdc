package status

import (
	"cmp"
	"slices"
	"time"

	"evenflow/internal/scheme"
	"evenflow/pacer"
	"evenflow/stream"
)

// alarmLife is how long a loss stays on show after it has stopped.
const alarmLife = 5 * time.Second

// State is how a stream is doing, in a word.
type State string

// The states.
const (
	Down     State = "down"     // it cannot start or send, and keeps trying
	Waiting  State = "waiting"  // no input, and no output
	Filling  State = "filling"  // sending, but only filler
	Degraded State = "degraded" // it has input, and is losing or harming some
	Good     State = "good"     // sending good content
	Ended    State = "ended"    // its file has been played
)

// States lists them all.
var States = []State{Down, Waiting, Filling, Degraded, Good, Ended}

// View is one stream as it is shown.
type View struct {
	Name  string
	State State
	// These are from its config, with no secrets.
	Input    string
	Outputs  []string
	Mode     stream.Mode
	Priority stream.Priority
	Rate     stream.Rate

	Stats   stream.Stats
	In, Out pacer.Bitrate // since the snapshot before
	Alarms  []Alarm
}

// NewView returns the view of a stream that has not had input yet.
func NewView(name string, c *stream.Config) View {
	v := View{Name: name, State: Waiting}
	v.Configure(c)
	return v
}

// Configure takes what is shown of a config.
func (v *View) Configure(c *stream.Config) {
	v.Input, v.Outputs, v.Mode, v.Priority, v.Rate = scheme.Name(c.Input), scheme.Names(c.Outputs), c.Mode, c.Priority, c.Rate
}

// Sending reports whether anything is leaving, good or not.
func (v *View) Sending() bool { return v.Out > 0 && v.State != Down && v.State != Ended }

// Watch keeps the view of a running stream up to date, and logs what happens to it.
type Watch struct {
	Journal
	raised map[[2]string]raised // by kind and output
}

type raised struct {
	Alarm
	until time.Duration
}

// Update takes a snapshot. Give it one every second or few.
func (w *Watch) Update(v *View, now stream.Stats) {
	before := w.last
	if w.raised == nil {
		w.raised = map[[2]string]raised{}
	}
	for _, a := range w.Note(now) {
		life := alarmLife
		if a.Lasting {
			life = 0
		}
		w.raised[[2]string{a.Kind, a.Output}] = raised{a, now.Uptime + life}
	}
	v.Alarms = nil
	for key, r := range w.raised {
		if now.Uptime > r.until {
			delete(w.raised, key)
		} else {
			v.Alarms = append(v.Alarms, r.Alarm)
		}
	}
	slices.SortFunc(v.Alarms, func(a, b Alarm) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Output, b.Output)) })

	d := now.Uptime - before.Uptime
	v.Stats, v.In, v.Out = now, rateBetween(before.Received, now.Received, d), rateBetween(before.Sent, now.Sent, d)
	content := now.Sent.Datagrams - now.Filler - (before.Sent.Datagrams - before.Filler)
	if now.Mode == stream.TS {
		content = now.TS.Sent - before.TS.Sent
	}
	switch {
	case allFailed(before.Outputs, now.Outputs):
		v.State, v.Out = Down, 0
	case slices.ContainsFunc(v.Alarms, Alarm.harms):
		v.State = Degraded
	case content > 0:
		v.State = Good
	case v.Out > 0:
		v.State = Filling
	default:
		v.State = Waiting
	}
}

// allFailed reports whether every output is down, or sends were tried between two snapshots and none succeeded.
func allFailed(before, now []stream.OutputStats) bool {
	if !slices.ContainsFunc(now, func(o stream.OutputStats) bool { return !o.Down }) {
		return true
	}
	totals := func(outputs []stream.OutputStats) (sent, failed uint64) {
		for _, o := range outputs {
			sent, failed = sent+o.Sent, failed+o.Failed+o.Full
		}
		return sent, failed
	}
	sentBefore, failedBefore := totals(before)
	sent, failed := totals(now)
	return sent == sentBefore && failed > failedBefore
}

// harms reports whether an alarm means that content is being lost or spoilt here or upstream.
func (a Alarm) harms() bool {
	return !slices.Contains([]string{"unheard", "filtered", "second_sender", "rtcp", "viewer_overflow", "bad_pcr", "steering", "misfit", "sequence"}, a.Kind)
}
