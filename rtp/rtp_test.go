package rtp

import (
	"slices"
	"testing"

	"github.com/pion/rtcp"
)

var (
	emptyReport = []byte{0x80, 201, 0, 1, 1, 2, 3, 4}
	goodbye     = []byte{0x81, 203, 0, 1, 1, 2, 3, 4}
)

func TestRecognisingRTCP(t *testing.T) {
	for _, c := range []struct {
		name          string
		datagram      []byte
		rtcp, goodbye bool
	}{
		{"report", emptyReport, true, false},
		{"report and goodbye", slices.Concat(emptyReport, goodbye), true, true},
		{"goodbye cut short", slices.Concat(emptyReport, goodbye[:6]), true, false},
		{"video with the marker", []byte{0x80, 0x80 | 96, 0, 1, 0, 0, 0, 0, 1, 2, 3, 4}, false, false},
		{"version 1", []byte{0x40, 201, 0, 1, 1, 2, 3, 4}, false, false},
		{"length past the end", []byte{0x80, 201, 0, 2, 1, 2, 3, 4}, false, false},
		{"empty", nil, false, false},
	} {
		if IsRTCP(c.datagram) != c.rtcp || HasBYE(c.datagram) != c.goodbye {
			t.Errorf("%s: RTCP %v, goodbye %v", c.name, IsRTCP(c.datagram), HasBYE(c.datagram))
		}
	}
}

func FuzzGoodbyeAgreesWithPion(f *testing.F) {
	f.Add(slices.Concat(emptyReport, goodbye))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		got := HasBYE(datagram)
		packets, err := rtcp.Unmarshal(datagram)
		if err != nil || !IsRTCP(datagram) {
			return
		}
		for _, p := range packets {
			if _, unknown := p.(*rtcp.RawPacket); unknown {
				return
			}
		}
		want := slices.ContainsFunc(packets, func(p rtcp.Packet) bool { _, ok := p.(*rtcp.Goodbye); return ok })
		if got != want {
			t.Errorf("goodbye is %v, and pion says %v", got, want)
		}
	})
}
