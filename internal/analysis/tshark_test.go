package analysis

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"evenflow/internal/testkit"
)

// seen is a packet as tshark decodes it.
type seen struct {
	at                  float64 // milliseconds
	sequence, timestamp int64
}

// tsharkPackets returns each flow's packets, by "source port, destination port, SSRC".
func tsharkPackets(t *testing.T, path string) map[string][]seen {
	flows := map[string][]seen{}
	text := testkit.Run(t, "tshark", "-n", "-r", path, "-o", "rtp.heuristic_rtp:TRUE", "-Y", "udp && !icmp", "-T", "fields", "-E", "occurrence=f",
		"-e", "udp.srcport", "-e", "udp.dstport", "-e", "rtp.ssrc", "-e", "frame.time_relative", "-e", "rtp.seq", "-e", "rtp.timestamp")
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		var p seen
		_, _ = fmt.Sscan(strings.Join(fields[3:], " "), &p.at, &p.sequence, &p.timestamp)
		p.at *= 1000
		key := strings.Join(fields[:3], " ")
		flows[key] = append(flows[key], p)
	}
	return flows
}

// tshark's own summary leaves some packets out of its gaps and jitter, so those
// are worked out here from its decoding of every packet. See docs/analyze.md.
func TestSamplesAgreeWithTshark(t *testing.T) {
	for _, path := range testkit.Samples(t, "captures/*") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			file, err := os.Open(path)
			testkit.Must(t, err)
			defer file.Close()
			r, err := Read(t.Context(), path, file, Options{})
			testkit.Must(t, err)
			testkit.Must(t, r.Empty())
			theirs := tsharkPackets(t, path)
			summary := testkit.Run(t, "tshark", "-n", "-r", path, "-q", "-o", "rtp.heuristic_rtp:TRUE", "-z", "rtp,streams")
			if ours := slices.DeleteFunc(r.Main(), func(f *Flow) bool { return !f.SSRC.Known() }); len(ours) != strings.Count(summary, "%)") {
				t.Errorf("%d RTP flows, and tshark has\n%s", len(ours), summary)
			}
			for _, f := range r.Main() {
				key := fmt.Sprint(f.From.Port(), " ", f.To.Port(), " ")
				if f.SSRC.Known() {
					key += fmt.Sprintf("0x%08x", uint32(f.SSRC))
					agreesWithSummary(t, f, summary)
				}
				agreesWithPackets(t, f, theirs[key])
			}
		})
	}
}

func agreesWithPackets(t *testing.T, f *Flow, packets []seen) {
	var gaps []float64
	var jitter, sum, most float64
	for i := 1; i < len(packets); i++ {
		gap := packets[i].at - packets[i-1].at
		gaps = append(gaps, gap)
		jitter += (math.Abs(gap-float64(int32(packets[i].timestamp-packets[i-1].timestamp))*1000/float64(f.ClockRate)) - jitter) / 16
		sum, most = sum+jitter, max(most, jitter)
	}
	slices.Sort(gaps)
	n := len(gaps)
	near(t, "packets", Figure(f.Packets), float64(len(packets)), 0)
	near(t, "the least gap", f.Gap.Min, gaps[0], 1e-5)
	near(t, "the greatest gap", f.Gap.Max, gaps[n-1], 1e-5)
	near(t, "the mean gap", f.Gap.Mean, (packets[n].at-packets[0].at)/float64(n), 1e-5)
	if f.Gap.P50 < Figure(gaps[(n-1)/2]-1e-5) || f.Gap.P50 > Figure(gaps[n/2]*1.001+1e-5) {
		t.Errorf("the median gap is %v, want %v", f.Gap.P50, gaps[n/2])
	}
	if f.SSRC.Known() {
		near(t, "mean jitter", f.Jitter.Mean, sum/float64(n), 1e-5)
		near(t, "the most jitter", f.Jitter.Max, most, 1e-5)
	}
}

func agreesWithSummary(t *testing.T, f *Flow, summary string) {
	_, line, _ := strings.Cut(summary, fmt.Sprintf("0x%08X", uint32(f.SSRC)))
	line, _, _ = strings.Cut(line, "\n")
	fields := strings.Fields(line)
	share := slices.IndexFunc(fields, func(field string) bool { return strings.HasSuffix(field, "%)") })
	column := func(i int) float64 {
		value, _ := strconv.ParseFloat(fields[share+i], 64)
		return value
	}
	near(t, "packets", Figure(f.Packets), column(-2), 0)
	near(t, "loss", f.Lost, column(-1), 0)
	if f.ClockSource != "estimate" { // tshark knows the clock too, and these flows mark few packets
		for i, ours := range []Figure{f.Gap.Min, f.Gap.Mean, f.Gap.Max, Unknown, f.Jitter.Mean, f.Jitter.Max} {
			if ours.Known() {
				near(t, fmt.Sprint("column ", i+1), ours, column(i+1), 0.00051)
			}
		}
	}
}

func TestContinuityAndTransportErrorsAgreeWithTshark(t *testing.T) {
	// tshark reads only the samples with 188-byte packets. None has the error indicator, so a copy of one is given it.
	paths := slices.Concat(testkit.Samples(t, "ts/*"), testkit.Samples(t, "captures/ts-*"))
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(path, "-204") || strings.Contains(path, "-192") })
	marked := testkit.ReadFile(t, testkit.Samples(t, "ts/dvb-pcr-gap.ts")[0])
	for i := 500 * 188; i < len(marked); i += 311 * 188 {
		marked[i+1] |= 0x80
	}
	paths = append(paths, filepath.Join(t.TempDir(), "marked.ts"))
	testkit.Must(t, os.WriteFile(paths[len(paths)-1], marked, 0o600))
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			r, err := Read(t.Context(), path, bytes.NewReader(testkit.ReadFile(t, path)), Options{})
			testkit.Must(t, err)
			ours := map[string]int{}
			for _, e := range r.Flows[0].TS.Errors {
				ours[e.Check] += int(e.Count)
			}
			tree := testkit.Run(t, "tshark", "-n", "-r", path, "-o", "rtp.heuristic_rtp:TRUE", "-V", "-O", "mp2t")
			packets, skips, marks := strings.Count(tree, "= Sync Byte: "), strings.Count(tree, "): Detected "), strings.Count(tree, "Transport Error Indicator: 1")
			if packets != int(r.Flows[0].TS.Packets) || ours["Continuity_count_error"] != skips || ours["Transport_error"] != marks {
				t.Errorf("in %d packets we have %v; in %d, tshark has %d continuity errors and %d transport errors", r.Flows[0].TS.Packets, ours, packets, skips, marks)
			}
		})
	}
}

func TestCompliantBroadcastsRaiseNoAlarm(t *testing.T) {
	for _, name := range []string{"mpts-2pcr-merged.ts", "dvb-spts.ts", "cbr-3mbps.ts"} {
		r, err := Read(t.Context(), name, bytes.NewReader(testkit.ReadFile(t, testkit.Samples(t, "ts/"+name)[0])), Options{})
		testkit.Must(t, err)
		if ts := r.Flows[0].TS; len(ts.Errors) > 0 || !(ts.LeastMargin > 0) {
			t.Errorf("%s: a margin of %v ms, and %+v", name, ts.LeastMargin, ts.Errors)
		}
	}
}
