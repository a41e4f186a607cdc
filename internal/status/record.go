package status

import (
	"slices"
	"sync"
	"time"

	"evenflow/pacer"
)

const (
	// mostEvents is how many are kept for each stream. The oldest that is over goes first.
	mostEvents = 100

	hourBin  = 10 * time.Second
	hourBins = int(time.Hour / hourBin)
)

// Record is a stream's past: its events, and its rates over the last hour. It outlives each
// run of the stream, and is safe for concurrent use. The zero value is empty.
type Record struct {
	mu     sync.Mutex
	events []Event // oldest first
	bins   []bin   // likewise
	since  time.Time
}

// Event is an alarm from its start to its end, or something that happened once.
type Event struct {
	// Alarm is as it was last raised, with the count of all that time.
	Alarm
	Start  time.Time
	Length time.Duration
	// IsAlarm is unset for a mere notice. Open is set while the alarm is on show.
	IsAlarm, Open bool
}

// bin sums up the snapshots in one stretch of the hour.
type bin struct {
	in, out pacer.Size
	watched time.Duration
	dropped uint64
	harmed  bool
}

// Notice records something that has happened, and is no fault.
func (r *Record) Notice(now time.Time, kind, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(Event{Alarm: Alarm{Kind: kind, Message: message}, Start: now})
}

func (r *Record) add(e Event) {
	if len(r.events) == mostEvents {
		oldest := max(slices.IndexFunc(r.events, func(e Event) bool { return !e.Open }), 0)
		r.events = slices.Delete(r.events, oldest, oldest+1)
	}
	r.events = append(r.events, e)
}

// Observe takes the alarms that have just been raised, and all that are on show. It ends the events of any others.
func (r *Record) Observe(now time.Time, raised, shown []Alarm) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.events {
		if e := &r.events[i]; e.Open && !slices.ContainsFunc(shown, e.sameAs) {
			e.Open, e.Length = false, e.lengthAt(now)
		}
	}
	for _, a := range raised {
		i := slices.IndexFunc(r.events, func(e Event) bool { return e.Open && e.sameAs(a) })
		if i < 0 {
			r.add(Event{Alarm: a, Start: now.Add(-a.Ago), Length: a.Ago, IsAlarm: true, Open: true})
			continue
		}
		e := &r.events[i]
		a.Count += e.Count
		e.Alarm, e.Length = a, now.Sub(e.Start)
	}
}

// lengthAt returns how long an open event has lasted. A loss lasts only until it was last seen.
func (e *Event) lengthAt(now time.Time) time.Duration {
	if e.Lasting {
		return now.Sub(e.Start)
	}
	return e.Length
}

// Events returns the events as they are now, oldest first.
func (r *Record) Events(now time.Time) []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	events := slices.Clone(r.events)
	for i := range events {
		if e := &events[i]; e.Open {
			e.Length = e.lengthAt(now)
		}
	}
	return events
}

// advance makes the last bin the one that holds now.
func (r *Record) advance(now time.Time) {
	if len(r.bins) == 0 || now.Sub(r.since) > 2*time.Hour {
		r.bins, r.since = r.bins[:0], now
	}
	for len(r.bins) <= int(now.Sub(r.since)/hourBin) {
		if r.bins = append(r.bins, bin{}); len(r.bins) > hourBins {
			r.bins, r.since = slices.Delete(r.bins, 0, 1), r.since.Add(hourBin)
		}
	}
}

// count adds what happened between two snapshots to the hour.
func (r *Record) count(now time.Time, b bin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(now)
	last := &r.bins[len(r.bins)-1]
	*last = bin{last.in + b.in, last.out + b.out, last.watched + b.watched, last.dropped + b.dropped, last.harmed || b.harmed}
}

// hour returns the JSON of the last hour, oldest first. A bin's rates are null if the stream was not running.
func (r *Record) hour(now time.Time) object {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(now)
	n := len(r.bins)
	in, out, dropped, harmed := make([]any, n), make([]any, n), make([]uint64, n), make([]bool, n)
	for i, b := range r.bins {
		if dropped[i], harmed[i] = b.dropped, b.harmed; b.watched > 0 {
			in[i], out[i] = int64(pacer.BitrateOf(b.in, b.watched)), int64(pacer.BitrateOf(b.out, b.watched))
		}
	}
	return object{"bin_s": hourBin.Seconds(), "in_bps": in, "out_bps": out, "dropped": dropped, "degraded": harmed}
}
