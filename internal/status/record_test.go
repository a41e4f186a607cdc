package status

import (
	"fmt"
	"testing"
	"time"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func after(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }

func TestEventSaysWhenForHowLongAndHowMany(t *testing.T) {
	var r Record
	loss, silence := []Alarm{{Kind: "overflow", Count: 3}}, []Alarm{{Kind: "no_input", Lasting: true, Ago: 2 * time.Second}}
	r.Observe(after(0), loss, loss)
	r.Observe(after(4), loss, loss)
	r.Observe(after(8), nil, loss)
	r.Observe(after(10), silence, silence)
	r.Observe(after(20), loss, loss)
	var got string
	for _, e := range r.Events(after(22)) {
		got += fmt.Sprintf("%s at %v for %v, %d, %t; ", e.Kind, e.Start.Sub(noon), e.Length, e.Count, e.Open)
	}
	if got != "overflow at 0s for 4s, 6, false; no_input at 8s for 12s, 0, false; overflow at 20s for 0s, 3, true; " {
		t.Error(got)
	}
}

func TestRecordStaysBoundedAndKeepsWhatIsStillOpen(t *testing.T) {
	var r Record
	lasting := []Alarm{{Kind: "misfit", Lasting: true}}
	const day = 24 * 3600
	for second := range day {
		r.Observe(after(second), lasting, lasting)
		r.Notice(after(second), "changed", "")
		r.count(after(second), bin{out: 1000, watched: time.Second})
	}
	events, hour := r.Events(after(day)), r.hour(after(day+60))
	out := hour["out_bps"].([]any)
	if len(events) != mostEvents || events[0].Length != 24*time.Hour || len(out) != hourBins || out[0] != int64(8000) || out[hourBins-1] != nil {
		t.Errorf("%d events, from %+v; %v", len(events), events[0], out)
	}
}
