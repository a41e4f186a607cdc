package shape

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/stats"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

// onAir runs a monitored stream in virtual time.
type onAir struct {
	*Shaper
	options Options
	b       *tstest.Broadcast
	now     pacer.Time
}

func newOnAir(source cbr.Input) *onAir {
	o := Options{Mode: stats.TS, Rate: 2 * pacer.Mbps, Buffer: pacer.Depth{Time: time.Second}}
	o.TSOptions = TSOptions{Source: source, Latency: 300 * time.Millisecond, MaxLatency: 10 * time.Second, PerDatagram: 7, Monitored: true}
	return &onAir{Shaper: New(o), options: o, b: tstest.NewBroadcast(tstest.NewService(1)), now: pacer.Time(time.Hour)}
}

func (a *onAir) wait(d time.Duration) {
	var out datagram.Datagram
	end := a.now.Add(d)
	for a.Due() <= end {
		if a.now = max(a.now, a.Due()); a.Next(a.now, &out) {
			a.Sent(a.now, pacer.Wait{})
		}
	}
	a.now = end
}

func (a *onAir) put(data []byte, join datagram.Join) {
	a.Put(a.now, &datagram.Datagram{Data: data, Format: datagram.TSBytes, Arrived: a.now, Join: join})
}

func (a *onAir) play(seconds int) {
	for range 25 * seconds {
		for data := range slices.Chunk(a.b.Frame(nil, 3000), 1316) {
			a.put(data, datagram.Follows)
		}
		a.wait(tstest.FrameInterval)
	}
}

func failed(t *monitor.Tallies) string {
	var names []string
	for check := range monitor.Checks {
		if t[check].Count > 0 {
			names = append(names, check.String())
		}
	}
	return strings.Join(names, " ")
}

func TestErrorsAreCountedOnTheSideThatHasThem(t *testing.T) {
	const usual = "Buffer_error" // of the source's audio
	for name, c := range map[string]struct {
		source  cbr.Input
		fault   func(*onAir)
		in, out string
	}{
		"none":      {cbr.Network, func(*onAir) {}, usual, ""},
		"no tables": {cbr.Network, func(a *onAir) { a.b.TableEvery = 0; a.play(7); a.b.TableEvery = 3 }, "PAT_error PMT_error " + usual, ""},
		"no audio": {cbr.Pipe, func(a *onAir) {
			a.b.Services[0].Extra = []tstest.Listing{{Type: tstest.MPEGAudio, PID: 300}}
			a.play(7)
		},
			"PID_error " + usual, "PID_error"},
		"loss": {cbr.Network, func(a *onAir) { a.put(a.b.Frame(nil, 3000)[188*7:], datagram.Follows); a.wait(tstest.FrameInterval) },
			"Continuity_count_error " + usual, "Continuity_count_error"},
		"another encoder, later": {cbr.Network, func(a *onAir) {
			a.wait(9 * time.Second)
			a.b = tstest.NewBroadcast(tstest.NewService(2))
			a.put(nil, datagram.NewSource)
		}, usual, ""},
		"a stall of our own": {cbr.Network, func(a *onAir) {
			a.now = a.now.Add(600 * time.Millisecond)
			a.wait(0) // the send that is overdue comes before the reading
			for range 15 {
				a.put(a.b.Frame(nil, 3000), datagram.Follows)
			}
		}, usual, "PAT_error PMT_error PCR_repetition_error PTS_error"},
		"a rate that changes a little": {cbr.Network, func(a *onAir) { a.options.Rate += 100; a.Reconfigure(a.options); a.play(10) }, usual, ""},
		"an outage behind filler": {cbr.Network, func(a *onAir) {
			a.options.KeepsCarrier = true
			a.Reconfigure(a.options)
			a.wait(3 * time.Second)
			a.b = tstest.NewBroadcast(tstest.NewService(1))
			a.put(nil, datagram.NewSource)
		}, usual, ""},
	} {
		a := newOnAir(c.source)
		a.play(4)
		c.fault(a)
		a.play(4)
		var s stats.Stream
		if a.Report(&s); failed(&s.Monitor.Input) != c.in || failed(&s.Monitor.Output) != c.out || !strings.Contains(fmt.Sprint(s.Monitor.Programmes), "H.264") {
			t.Errorf("%s: the input has %q, and the output %q, of %v", name, failed(&s.Monitor.Input), failed(&s.Monitor.Output), s.Monitor.Programmes)
		}
	}
}
