package capture_test

import (
	"bytes"
	"slices"
	"testing"

	"evenflow/internal/analysis"
	"evenflow/internal/testkit"
)

func ethernet(etherType uint16, payload []byte) []byte {
	return append(big.AppendUint16(make([]byte, 12), etherType), payload...)
}

// outerIP returns an Ethernet frame with an IPv4 packet between two addresses that the flow does not have.
func outerIP(protocol byte, payload ...[]byte) []byte {
	packet := ip(4, 1, 0, false, slices.Concat(payload...))
	packet[9], packet[15], packet[19] = protocol, 101, 102
	return ethernet(0x0800, packet)
}

func udpHeader(port uint16, size int) []byte {
	return append(big.AppendUint16(big.AppendUint16([]byte{0x13, 0x88}, port), uint16(8+size)), 0, 0)
}

// relayed puts an IPv4 packet's RTP into a TURN message, between the same addresses.
func relayed(packet []byte, message func(rtp []byte) []byte) []byte {
	inner := message(packet[28:])
	return ethernet(0x0800, ip(4, 1, 0, false, append(udpHeader(5004, len(inner)), inner...)))
}

var tunnels = map[string]func(packet []byte) []byte{
	"MPLS": func(p []byte) []byte { return ethernet(0x8847, append([]byte{0, 1, 0, 64, 0, 2, 1, 64}, p...)) },
	"PPPoE": func(p []byte) []byte {
		return ethernet(0x8864, slices.Concat(big.AppendUint16([]byte{0x11, 0, 0, 1}, uint16(2+len(p))), []byte{0, 0x21}, p))
	},
	"IP in IP": func(p []byte) []byte { return outerIP(4, p) },
	"GRE":      func(p []byte) []byte { return outerIP(47, []byte{0x20, 0, 8, 0, 0, 0, 0, 9}, p) },
	"ERSPAN I": func(p []byte) []byte { return outerIP(47, []byte{0, 0, 0x88, 0xbe}, ethernet(0x0800, p)) },
	"ERSPAN II": func(p []byte) []byte {
		return outerIP(47, []byte{0x10, 0, 0x88, 0xbe, 0, 0, 0, 1, 0x10, 0, 0, 1, 0, 0, 0, 0}, ethernet(0x0800, p))
	},
	"ERSPAN III": func(p []byte) []byte {
		return outerIP(47, []byte{0x10, 0, 0x22, 0xeb, 0, 0, 0, 1, 0x20, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1}, make([]byte, 8), ethernet(0x0800, p))
	},
	"VXLAN with a VLAN": func(p []byte) []byte {
		inner := slices.Concat([]byte{8, 0, 0, 0, 0, 0, 42, 0}, ethernet(0x8100, append([]byte{0, 5, 8, 0}, p...)))
		return outerIP(17, udpHeader(4789, len(inner)), inner)
	},
	"TURN channel": func(p []byte) []byte {
		return relayed(p, func(rtp []byte) []byte { return append(big.AppendUint16([]byte{0x40, 1}, uint16(len(rtp))), rtp...) })
	},
	"TURN indication": func(p []byte) []byte {
		return relayed(p, func(rtp []byte) []byte {
			data := slices.Concat(big.AppendUint16([]byte{0, 0x13}, uint16(len(rtp))), rtp, make([]byte, -len(rtp)&3))
			return slices.Concat(big.AppendUint16([]byte{0, 0x17}, uint16(len(data))), []byte{0x21, 0x12, 0xa4, 0x42}, make([]byte, 12), data)
		})
	},
}

// tunnelled returns a pcap file of the flow, with each packet in the Ethernet frame that wrap makes.
func tunnelled(wrap func([]byte) []byte, count, snap int) []byte {
	file := slices.Concat(words(little, 0xa1b2c3d4), []byte{2, 0, 4, 0}, words(little, 0, 0, int64(snap), 1))
	for _, f := range flow(4, 2000)[:count] {
		data := wrap(f.data)
		captured := min(len(data), snap)
		file = append(append(file, words(little, f.at/64, f.at%64*1e6/64, int64(captured), int64(len(data)))...), data[:captured]...)
	}
	return file
}

func TestFlowInATunnelIsTheSameFlow(t *testing.T) {
	read := func(wrap func([]byte) []byte, snap int) *analysis.Flow {
		r, err := analysis.Read(t.Context(), "", bytes.NewReader(tunnelled(wrap, 200, snap)), analysis.Options{})
		testkit.Must(t, err)
		testkit.Must(t, r.Empty())
		return r.Flows[0]
	}
	want := read(func(p []byte) []byte { return ethernet(0x0800, p) }, 9000)
	for name, wrap := range tunnels {
		for _, snap := range []int{9000, 160} {
			if name == "TURN indication" && snap < 9000 { // a STUN message is read only whole
				continue
			}
			if got := read(wrap, snap); got.Title() != want.Title() || got.Bytes != want.Bytes || got.Packets != 200 || got.Jitter != want.Jitter {
				t.Errorf("%s, cut at %d: %s has %d bytes in %d packets", name, snap, got.Title(), got.Bytes, got.Packets)
			}
		}
	}
}

func FuzzTunnels(f *testing.F) {
	for _, wrap := range tunnels {
		f.Add(wrap(flow(4, 2000)[1].data))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		r, err := analysis.Read(t.Context(), "", bytes.NewReader(tunnelled(func([]byte) []byte { return frame }, 2, 9000)), analysis.Options{})
		if err != nil || r.Frames != 2 {
			t.Fatal(r, err)
		}
	})
}
