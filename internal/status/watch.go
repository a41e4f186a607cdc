package status

import (
	"cmp"
	"slices"
	"time"

	"evenflow/internal/endpoint"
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
	Stopped  State = "stopped"  // it has drained, as the daemon is stopping
)

// States lists them all.
var States = []State{Down, Waiting, Filling, Degraded, Good, Ended, Stopped}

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

	Stats stream.Stats
	// These are since the snapshot before. Wire counts each output's copy, with its headers.
	In, Out, Wire pacer.Bitrate
	Alarms        []Alarm
	Record        *Record
}

// NewView returns the view of a stream that has not had input yet.
func NewView(name string, c *stream.Config) View {
	v := View{Name: name, State: Waiting, Record: new(Record)}
	v.Configure(c)
	return v
}

// Configure takes what is shown of a config.
func (v *View) Configure(c *stream.Config) {
	v.Input, v.Outputs, v.Mode, v.Priority, v.Rate = scheme.Name(c.Input), scheme.Names(c.Outputs), c.Mode, c.Priority, c.Rate
}

// Rest shows the stream as sending nothing, with only the given alarms.
func (v *View) Rest(state State, alarms ...Alarm) {
	v.State, v.Alarms, v.In, v.Out, v.Wire = state, alarms, 0, 0, 0
	s := &v.Stats
	s.Level, s.Delay, s.RecentGapError, s.History = 0, 0, stream.Percentiles{}, stream.Stats{}.History
}

// Sending reports whether anything is leaving, good or not.
func (v *View) Sending() bool { return v.Out > 0 && v.State != Down }

// Watch keeps the view of a running stream up to date, and logs what happens to it.
type Watch struct {
	Journal
	held    []heldAlarm
	failing bool // every output failed its latest send
}

// heldAlarm is an alarm that is on show until the stream has a certain uptime.
type heldAlarm struct {
	Alarm
	until time.Duration
}

// Update takes a snapshot, and any alarms that its figures do not show. Give it one every second or few.
func (w *Watch) Update(v *View, now stream.Stats, more ...Alarm) {
	before := w.last
	raised := append(w.Note(now), more...)
	v.Alarms = w.hold(raised, now.Uptime)

	d := now.Uptime - before.Uptime
	v.Stats, v.In, v.Out = now, rateBetween(before.Received, now.Received, d), rateBetween(before.Sent, now.Sent, d)
	outputs := outputTotals(&before, &now)
	v.Wire = pacer.BitrateOf(outputs.onWire, d)
	if outputs.sent+outputs.failed > 0 {
		w.failing = outputs.sent == 0
	}
	hasAlarm := func(kinds ...string) bool {
		return slices.ContainsFunc(v.Alarms, func(a Alarm) bool { return slices.Contains(kinds, a.Kind) })
	}
	switch {
	case w.failing && hasAlarm("send", "congested"), !slices.ContainsFunc(now.Outputs, func(o stream.OutputStats) bool { return !o.Down }):
		v.State, v.Out = Down, 0
	case hasAlarm("down"), hasAlarm("command") && v.Out == 0:
		v.State = Down
	case slices.ContainsFunc(v.Alarms, Alarm.harms):
		v.State = Degraded
	case sentContent(&before, &now):
		v.State = Good
	case v.Out > 0:
		v.State = Filling
	default:
		v.State = Waiting
	}

	clock := time.Now()
	v.Record.Observe(clock, raised, v.Alarms)
	v.Record.count(clock, bin{
		in: now.Received.Bytes - before.Received.Bytes, out: pacer.Size(float64(v.Out) / 8 * d.Seconds()), watched: d,
		dropped: droppedBefore(&now) - droppedBefore(&before) + outputs.failed, harmed: v.State == Down || slices.ContainsFunc(raised, Alarm.harms),
	})
}

// hold returns the alarms to show: those just raised, and the losses of the last few seconds.
func (w *Watch) hold(raised []Alarm, now time.Duration) (shown []Alarm) {
	w.held = slices.DeleteFunc(w.held, func(h heldAlarm) bool {
		return h.Lasting || now > h.until || slices.ContainsFunc(raised, h.sameAs)
	})
	for _, a := range raised {
		w.held = append(w.held, heldAlarm{a, now + alarmLife})
	}
	for _, h := range w.held {
		shown = append(shown, h.Alarm)
	}
	slices.SortFunc(shown, func(a, b Alarm) int {
		return cmp.Or(cmp.Compare(b.Severity(), a.Severity()), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Check, b.Check), cmp.Compare(a.Output, b.Output))
	})
	return shown
}

// sentContent reports whether more than filler left between two snapshots.
func sentContent(before, now *stream.Stats) bool {
	if now.Mode == stream.TS {
		return now.TS.Sent > before.TS.Sent
	}
	return now.Sent.Datagrams-now.Filler > before.Sent.Datagrams-before.Filler
}

// droppedBefore returns the datagrams and transport packets that were dropped before they reached the outputs.
func droppedBefore(s *stream.Stats) uint64 {
	return s.Dropped.Total() + s.Withheld + s.TS.Overflow + s.TS.Discarded - s.TS.ReadAhead + s.TS.Incomplete
}

// outputCounts is what a stream's outputs did between two snapshots.
type outputCounts struct {
	sent, failed uint64
	onWire       pacer.Size
}

func outputTotals(before, now *stream.Stats) (c outputCounts) {
	for _, o := range now.Outputs {
		was := earlier(before, &o)
		failed := o.Failed + o.Full - was.Failed - was.Full
		c.sent, c.failed = c.sent+o.Sent-was.Sent, c.failed+failed
		if offered := o.Offered.Datagrams - was.Offered.Datagrams; offered > failed {
			c.onWire += pacer.Size(float64(o.Offered.Bytes-was.Offered.Bytes) * float64(offered-failed) / float64(offered))
		}
		c.onWire += pacer.Size(o.WebRTC.Bytes-was.WebRTC.Bytes) + pacer.Size(o.WebRTC.Packets-was.WebRTC.Packets)*endpoint.IPv4.Size(0)
	}
	return c
}

// earlier returns an output's counts in an earlier snapshot, or zeros if it is new since.
func earlier(before *stream.Stats, o *stream.OutputStats) stream.OutputStats {
	for _, was := range before.Outputs {
		if was.Address == o.Address && was.Sent <= o.Sent && was.Failed <= o.Failed && was.Full <= o.Full {
			return was
		}
	}
	return stream.OutputStats{}
}
