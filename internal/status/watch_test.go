package status

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"evenflow/internal/mpegts/monitor"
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
	w := &watched{view: View{Record: new(Record)}, stats: stats.Stream{Mode: stats.Packets, Rate: 8e6}}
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

func sendingTS(s *stats.Stream) {
	sending(s)
	s.Mode = stats.TS
	s.TS.Sent++
}

func fail(t *monitor.Tally, count uint64) { t.Count, t.Serial, t.PID = t.Count+count, t.Serial+1, 256 }

func TestOnlyAnErrorOfPriorityOneOnAirDegradesAStream(t *testing.T) {
	for _, c := range []struct {
		onAir bool
		check monitor.Check
		want  State
		alarm string
	}{
		{false, monitor.PATError, Good, "PAT_error in the input, on PID 256"}, {true, monitor.PATError, Degraded, "PAT_error on air, on PID 256"},
		{true, monitor.TransportError, Good, "Transport_error on air"}, {false, monitor.BufferError, Good, ""},
	} {
		w := newWatched()
		got := w.second(func(s *stats.Stream) {
			if sendingTS(s); c.onAir {
				fail(&s.Monitor.Output[c.check], 1)
			} else {
				fail(&s.Monitor.Input[c.check], 1)
			}
		})
		if alarms := fmt.Sprint(w.view.Alarms); got != c.want || !strings.Contains(alarms, c.alarm) || !strings.Contains(w.log.String(), c.alarm) || c.alarm == "" && alarms != "[]" {
			t.Errorf("%+v: it is %s, with %s", c, got, alarms)
		}
	}
}

func TestRunOfErrorsIsOneEventAndTwoLinesOfTheLog(t *testing.T) {
	w := newWatched()
	for second := range 30 {
		got := w.second(func(s *stats.Stream) {
			if sendingTS(s); second < 20 {
				fail(&s.Monitor.Output[monitor.ContinuityError], 2)
			}
		})
		if (got == Degraded) != (second < 25) {
			t.Errorf("after %d s it is %s", second, got)
		}
	}
	events, log := w.view.Record.Events(time.Now()), w.log.String()
	if len(events) != 1 || events[0].Count != 40 || events[0].Open || strings.Count(log, "Continuity_count_error on air") != 1 || !strings.Contains(log, "count=40") {
		t.Errorf("%+v\n%s", events, log)
	}
}

func TestInputThatStopsIsAnAlarmUnlessItHasEndedOrIsStillPlaying(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*stats.Stream)
		alarm  bool
	}{
		"network":       {func(*stats.Stream) {}, true},
		"pipe":          {func(s *stats.Stream) { s.Mode, s.Inputs[0].ByteStream = stats.TS, true }, true},
		"filled":        {func(s *stats.Stream) { sending(s); s.Mode = stats.TS }, true},
		"read ahead":    {sendingTS, false},
		"ended":         {func(s *stats.Stream) { s.Inputs[0].Ended = true }, false},
		"never started": {func(s *stats.Stream) { s.Inputs[0].Received = stats.Count{} }, false},
	} {
		w := newWatched()
		w.second(func(s *stats.Stream) {
			s.Inputs[0].Received.Add(1)
			s.Inputs[0].Silence = 3 * time.Second
			c.change(s)
		})
		if got := len(w.view.Alarms) == 1 && w.view.Alarms[0].Kind == "no_input"; got != c.alarm || w.view.State == Degraded {
			t.Errorf("%s: it is %s, with %v", name, w.view.State, w.view.Alarms)
		}
	}
}

func TestOutputThatFailsEverySendStaysDownBetweenThem(t *testing.T) {
	w := newWatched()
	for second := range 10 {
		got := w.second(func(s *stats.Stream) {
			if second%3 == 0 {
				s.Sent.Add(1000)
				s.Outputs[0].Failed++
			}
		})
		if line := Line(&stats.Stream{}, &stats.Stream{Received: stats.Count{Datagrams: 1}, Outputs: w.stats.Outputs}); got != Down || !strings.Contains(line, fmt.Sprint("drops ", second/3+1)) {
			t.Errorf("after %d s it is %s: %s", second, got, line)
		}
	}
}

func TestWireRateCountsCopiesAndHeadersButNoFailedSend(t *testing.T) {
	w := newWatched()
	w.second(func(s *stats.Stream) {
		s.Sent = stats.Count{Datagrams: 100, Bytes: 20_000}
		s.Outputs[0] = stats.Output{Address: "a", Sent: 100, Offered: stats.Count{Datagrams: 100, Bytes: 22_800}}
		s.Outputs[1] = stats.Output{Address: "b", Sent: 50, Full: 50, Offered: stats.Count{Datagrams: 100, Bytes: 22_800}}
	})
	if w.view.Out != 160_000 || w.view.Wire != 273_600 {
		t.Errorf("%v out, and %v on the wire", w.view.Out, w.view.Wire)
	}
}

func TestTransportStreamThatTurnsIntoSomethingElseIsDegraded(t *testing.T) {
	w := newWatched()
	if got := w.second(func(s *stats.Stream) { sending(s); s.Received.Add(1000); s.Detected, s.TS.Received = true, 1 }); got != Degraded {
		t.Errorf("it is %s, with %v", got, w.view.Alarms)
	}
}
