package status

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"evenflow/internal/stats"
	"evenflow/internal/testkit"
)

// busyView has something of every kind, so that every figure is known.
func busyView() View {
	v := View{Name: "a", State: Good}
	s := &v.Stats
	s.Mode, s.Unpacked, s.Linked, s.RTCP.Stray = stats.TS, 1, true, 1
	s.TS.HasMargin, s.TS.HasClockOffset = true, true
	s.GapError.Count, s.RecentGapError.Count = 1, 1
	s.Inputs = []stats.Input{{Address: "in", Received: stats.Count{Datagrams: 1, Bytes: 1}, HasCommand: true}}
	s.Outputs = []stats.Output{{Address: "out", HasViewers: true}}
	return v
}

// gather returns each metric's value by its name and the values of its labels.
func gather(t *testing.T, v View) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector{func() Snapshot { return Snapshot{Streams: []View{v}} }})
	families, err := registry.Gather()
	testkit.Must(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := family.GetName()
			for _, l := range m.GetLabel() {
				key += " " + l.GetValue()
			}
			values[key] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return values
}

func inJSON(t *testing.T, v View) string {
	text, err := json.Marshal(describeStream(&v))
	testkit.Must(t, err)
	return string(text)
}

// numbers calls each with every number in a value, and its path.
func numbers(path string, v reflect.Value, each func(string, reflect.Value)) {
	switch {
	case strings.HasSuffix(path, ".Serial"), strings.HasSuffix(path, ".Run"): // of the latest errors, for their alarm
	case v.Type() == reflect.TypeFor[stats.History](), v.Type() == reflect.TypeFor[netip.AddrPort](), v.Type() == reflect.TypeFor[time.Time]():
	case v.CanInt(), v.CanUint(), v.CanFloat():
		each(path, v)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			numbers(path+"."+v.Type().Field(i).Name, v.Field(i), each)
		}
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		for i := range v.Len() {
			numbers(path, v.Index(i), each)
		}
	}
}

func TestEveryStatisticIsShown(t *testing.T) {
	// These serve alarms, advice, plan or the log, or repeat a figure that is shown.
	inner := []string{
		".Uptime", ".Queued.Bytes", ".MostQueued", ".RateNeeded", ".BufferNeeded", ".GapError", ".RecentGapError.Count", ".RecentGapError.P999", ".RecentGapError.Max",
		".TS.Capacity", ".TS.MostQueued", ".TS.PacketSize", ".TS.Misfits", ".TS.RateNeeded", ".TS.SourceRate", ".TS.Steering", ".TS.Delay", ".TS.MaxDelay", ".TS.WrittenOff",
	}
	v := busyView()
	numbers("", reflect.ValueOf(&v.Stats).Elem(), func(path string, field reflect.Value) {
		if slices.ContainsFunc(inner, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
			return
		}
		before, metricsBefore := inJSON(t, v), gather(t, v)
		field.Set(reflect.ValueOf(int64(8 * time.Second)).Convert(field.Type()))
		if inJSON(t, v) == before || path != ".Unpacked" && reflect.DeepEqual(gather(t, v), metricsBefore) {
			t.Errorf("%s has no row, or none for both JSON and metrics", path)
		}
	})
}

func TestEachFormHasItsOwnUnits(t *testing.T) {
	v := busyView()
	s := &v.Stats
	s.Rate, s.Delay, s.RecentGapError.P90, s.TS.ClockOffset = 8e6, 1500*time.Microsecond, 2500, -12.5
	s.Dropped[stats.Kernel], s.Outputs[0].WebRTC.FramesDamaged, s.Outputs[0].Failed = 3, 7, 2
	for _, want := range []string{`"rate_bps":8000000`, `"delay_ms":1.5`, `"p90":2.5`, `"clock_offset_ppm":-12.5`, `"kernel":3`, `"frames_damaged":7`} {
		if got := inJSON(t, v); !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
	metrics := gather(t, v)
	for key, want := range map[string]float64{
		"stream_rate_bytes_per_second a": 1e6, "stream_delay_seconds a": 0.0015, "stream_gap_error_seconds 90 a": 2.5e-6, "ts_clock_offset_ratio a": -12.5e-6,
		"stream_dropped_datagrams_total kernel a": 3, "viewer_damaged_frames_total a": 7, "output_dropped_datagrams_total failed out a": 2,
	} {
		if got := metrics["evenflow_"+key]; fmt.Sprintf("%.6g", got) != fmt.Sprintf("%.6g", want) {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	}
	for _, want := range []string{"  dropped    2 at the outputs; before them, 3 (kernel 3)\n", "frames damaged on the way here 7\n", "runs at -12.5 ppm\n", `"out" lost 0 to congestion and 2 to errors`} {
		if got := Summary(s); !strings.Contains(got, want) || strings.Contains(got, "garbage") {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestUnknownFiguresAreNull(t *testing.T) {
	got := inJSON(t, View{Name: "a", Input: "in", Outputs: []string{"out"}})
	for _, want := range []string{`"gap_error_us":null`, `"ts_packets_dropped":null`, `"late_frames":null`, `"viewers":null`, `"alarms":[]`, `"outputs":[{"address":"out"`} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}
