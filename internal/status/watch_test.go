package status

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"evenflow/internal/stats"
)

// watched is a stream whose statistics the test moves on, a second at a time.
type watched struct {
	Watch
	view  View
	stats stats.Stream
	log   bytes.Buffer
}

func newWatched() *watched {
	w := &watched{stats: stats.Stream{Mode: stats.Packets, Rate: 8e6}}
	w.Log = slog.New(slog.NewTextHandler(&w.log, nil))
	w.stats.Inputs, w.stats.Outputs = []stats.Input{{Address: "in"}}, []stats.Output{{Address: "a"}, {Address: "b"}}
	return w
}

func (w *watched) second(change func(*stats.Stream)) State {
	s := &w.stats
	s.Inputs, s.Outputs = append([]stats.Input{}, s.Inputs...), append([]stats.Output{}, s.Outputs...)
	s.Uptime += time.Second
	change(s)
	w.Update(&w.view, *s)
	return w.view.State
}

func sending(s *stats.Stream) {
	s.Sent.Add(1000)
	s.Outputs[1].Sent++
}

func TestStateFollowsWhatTheStreamDoes(t *testing.T) {
	w := newWatched()
	for i, step := range []struct {
		want   State
		change func(*stats.Stream)
	}{
		{Waiting, func(*stats.Stream) {}},
		{Good, sending},
		{Filling, func(s *stats.Stream) { sending(s); s.Filler++ }},
		{Good, func(s *stats.Stream) { sending(s); s.Dropped[stats.Filtered]++; s.Outputs[0].Unheard = true }},
		{Degraded, func(s *stats.Stream) { sending(s); s.Outputs[0].Down = true }},
		{Down, func(s *stats.Stream) { s.Outputs[1].Down = true }},
		{Good, func(s *stats.Stream) { sending(s); s.Outputs[0].Down, s.Outputs[1].Down = false, false }},
		{Down, func(s *stats.Stream) { s.Sent.Add(1000); s.Outputs[0].Failed++; s.Outputs[1].Failed++ }},
	} {
		if got := w.second(step.change); got != step.want {
			t.Errorf("step %d: it is %s, want %s", i, got, step.want)
		}
	}
}

func TestLossStaysOnShowForFiveSeconds(t *testing.T) {
	w := newWatched()
	w.second(func(s *stats.Stream) { sending(s); s.Dropped[stats.Overflow], s.RateNeeded = 9, 10e6 })
	if got := w.view.Alarms[0].Message; !strings.Contains(got, "dropped 9 packets: this input needs a rate of 10.1M, not 8M") {
		t.Error(got)
	}
	for second := 1; second <= 6; second++ {
		if got := w.second(sending); (got == Degraded) != (second <= 5) {
			t.Errorf("after %d s it is %s", second, got)
		}
	}
}

func TestLastingFaultIsLoggedWhenItBeginsAndEnds(t *testing.T) {
	w := newWatched()
	for second := range 10 {
		w.second(func(s *stats.Stream) {
			sending(s)
			if o := &s.Outputs[0]; second < 8 {
				o.Failed, o.Down, o.LastError = o.Failed+100, true, errors.New("no space")
			} else {
				o.Down = false
			}
		})
	}
	if log := w.log.String(); strings.Count(log, "no space") != 1 || strings.Count(log, "cleared") != 1 {
		t.Error(log)
	}
}
