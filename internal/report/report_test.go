package report

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"evenflow/internal/analysis"
	"evenflow/internal/capture"
	"evenflow/internal/testkit"
	"evenflow/pacer"
	"evenflow/rtp"
)

// calls analyzes so many even calls of five seconds. The first loses a packet.
func calls(name string, count int, o analysis.Options) []*analysis.Result {
	a := analysis.New(name, o)
	for call := range count {
		source := rtp.NewSource(8)
		for n := range 250 {
			d := capture.Datagram{
				At: 1e18 + pacer.Time(n)*pacer.Time(20*time.Millisecond), Size: 172, Data: make([]byte, 172),
				From: netip.MustParseAddrPort("192.0.2.1:4000"), To: netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), uint16(6000+2*call)),
			}
			if source.Stamp(d.Data, uint32(160*n), false); call > 0 || n != 100 {
				a.Add(&d)
			}
		}
	}
	return []*analysis.Result{a.Finish()}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%.3000s", want, text)
		}
	}
}

func TestTableGivesAFlowsFigures(t *testing.T) {
	var text strings.Builder
	testkit.Must(t, Table(&text, calls("call.pcap", 1, analysis.Options{})))
	contains(t, text.String(), "RTP 192.0.2.1:4000 > 192.0.2.2:6000", "249 in 4.98s", "1 lost, 0 duplicates", "min 20ms", "max 40ms", "at 8000 Hz")
}

func TestTableCountsTheFlowsThatItLeavesOut(t *testing.T) {
	var text strings.Builder
	testkit.Must(t, Table(&text, calls("calls.pcap", mostDetailed+mostListed+5, analysis.Options{})))
	if contains(t, text.String(), "and 5 more, which --json lists"); strings.Count(text.String(), "(--flow ") != mostDetailed {
		t.Error(text.String())
	}
}

func TestJSONHasNullForWhatIsUnknown(t *testing.T) {
	var text strings.Builder
	testkit.Must(t, JSON(&text, calls("call.pcap", 1, analysis.Options{})))
	var got struct{ Flows []map[string]any }
	testkit.Must(t, json.Unmarshal([]byte(text.String()), &got))
	if ts, there := got.Flows[0]["ts"]; !there || ts != nil || got.Flows[0]["lost"] != 1.0 || got.Flows[0]["input"] != "call.pcap" {
		t.Error(text.String())
	}
}

func TestNamesStayTextInThePageAndTheRows(t *testing.T) {
	const name = `=1+1,"<script>`
	var page, rows strings.Builder
	writer := NewCSV(&rows)
	testkit.Must(t, HTML(&page, calls(name, 1, analysis.Options{Plots: true, Each: writer.Write})))
	testkit.Must(t, writer.Flush())
	if contains(t, page.String(), "&lt;script&gt;", "<svg"); strings.Contains(page.String(), "<script>") {
		t.Error("the name is markup in the page")
	}
	records, err := csv.NewReader(strings.NewReader(rows.String())).ReadAll()
	if err != nil || len(records) != 250 || records[101][0] != "'"+name || records[101][6] != "40.000000" {
		t.Errorf("%v: %d rows, such as %q", err, len(records), records[101])
	}
}

func TestFlowWithLossIsNeverTheOneLeftOut(t *testing.T) {
	var page, text strings.Builder
	results := calls("calls.pcap", mostDetailed+2, analysis.Options{Plots: true})
	testkit.Must(t, errors.Join(HTML(&page, results), Table(&text, results)))
	for _, report := range []string{page.String(), text.String()} {
		if detailed, _, _ := strings.Cut(report, "Other flows"); !strings.Contains(detailed, "Loss: 1 packet never came") || strings.Count(detailed, "RFC 4445") != mostDetailed {
			t.Error(report)
		}
	}
}

func TestFlowsArePairedByAddressAndNotBySize(t *testing.T) {
	flow := func(to uint16, ssrc analysis.Figure) *analysis.Flow {
		address := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), to)
		return &analysis.Flow{From: &netip.AddrPort{}, To: &address, SSRC: ssrc}
	}
	const none = 0
	for want, c := range map[string][2][]*analysis.Flow{
		"[1 1][2 2]":           {{flow(1, analysis.Unknown), flow(2, analysis.Unknown)}, {flow(2, analysis.Unknown), flow(1, analysis.Unknown)}},
		"[1 4][2 3]":           {{flow(1, 7), flow(2, 8)}, {flow(3, 8), flow(4, 7)}},
		"[1 3][2 2]":           {{flow(1, 7), flow(2, 8)}, {flow(2, 9), flow(3, 10)}},
		"[1 0][2 0][0 3][0 4]": {{flow(1, 5), flow(2, 6)}, {flow(3, 7), flow(4, 8)}},
	} {
		got := ""
		for _, p := range pair(c[0], c[1]) {
			ports := [2]uint16{none, none}
			for i, f := range p {
				if f != nil {
					ports[i] = f.To.Port()
				}
			}
			got += fmt.Sprint(ports)
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestConstantRateIsDrawnLevelHoweverNarrowTheBins(t *testing.T) {
	f := calls("", 2, analysis.Options{Plots: true})[0].Flows[0]
	for bin := range f.Series.Bins {
		if rate := f.Series.Rate(bin); math.Abs(rate-172*8*50) > 0.01 {
			t.Fatalf("bin %d of %v has %v b/s", bin, f.Series.Width, rate)
		}
	}
}
