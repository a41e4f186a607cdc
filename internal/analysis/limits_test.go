package analysis

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
)

func checkNoLoss(r *Result) string { return fmt.Sprint(Limits{MaxLoss: &Loss{}}.Check(r)) }

func TestCaptureThatIsCutOffPassesNoLimit(t *testing.T) {
	file, w := bytes.NewBuffer(capture.FileHeader()), capture.NewRecordWriter()
	address := netip.MustParseAddrPort("192.0.2.1:4000")
	for i := range 50 {
		testkit.Must(t, w.Write(file, &capture.Datagram{At: 1e18, From: address, To: address, Data: rtpPacket(0, i, 160*i, 1, make([]byte, 160))}))
	}
	for cut, want := range map[int]string{0: "<nil>", 1: "cut off", 160: "cut off", 214: "cut off", 229: "cut off"} {
		r, err := Read(t.Context(), "", bytes.NewReader(file.Bytes()[:file.Len()-cut]), Options{})
		testkit.Must(t, err)
		if got := checkNoLoss(r); !strings.Contains(got, want) || (Limits{}).Check(r) != nil {
			t.Errorf("%d bytes short: %s", cut, got)
		}
	}
}

func TestFlowsThatWentUnmeasuredPassNoLimit(t *testing.T) {
	for flows, want := range map[int]string{MaxFlows: "<nil>", MaxFlows + 1: "more flows than can be measured"} {
		a := New("", Options{})
		for i := range 5 * flows {
			add(a, time.Duration(i)*ms, 5004, rtpPacket(0, i%5, 0, i/5, make([]byte, 160)))
		}
		if got := checkNoLoss(a.Finish()); !strings.Contains(got, want) {
			t.Errorf("%d flows: %s", flows, got)
		}
	}
	for flows, want := range map[int]string{MaxTransportStreams: "<nil>", MaxTransportStreams + 1: "only the first 256"} {
		a := New("", Options{})
		for i := range flows {
			add(a, time.Duration(i)*ms, uint16(6000+i), tstest.NewProgramme(256).Frame(nil, 7))
		}
		if got := checkNoLoss(a.Finish()); !strings.Contains(got, want) {
			t.Errorf("%d transport streams: %s", flows, got)
		}
	}
}
