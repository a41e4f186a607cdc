package capture_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"evenflow/internal/analysis"
	"evenflow/internal/probe"
	"evenflow/internal/testkit"
	"evenflow/pacer"
)

// These tests lay out every byte by hand, so that they do not lean on the library that reads them.

var (
	big    = binary.BigEndian
	little = binary.LittleEndian
)

type frame struct {
	at     int64 // in 64ths of a second, which every time resolution holds exactly
	data   []byte
	length int
}

// flow is the same bursty RTP for every format, as IP packets.
func flow(version, mtu int) (frames []frame) {
	encoder, id := probe.NewEncoder(pacer.Mbps, 5, 1400, 300), 0
	for i := range int64(100) {
		encoder.Frame(func(p []byte) {
			id++
			p = slices.Concat(p[:2], big.AppendUint16(nil, uint16(id)), big.AppendUint32(nil, uint32(i*90000/32)), []byte{0, 0, 0, 7}, p[12:])
			udp := slices.Concat([]byte{0x13, 0x88, 0x13, 0x8c}, big.AppendUint16(nil, uint16(8+len(p))), []byte{0, 0}, p)
			pieces := slices.Collect(slices.Chunk(udp, mtu))
			for n, piece := range slices.Backward(pieces) { // fragments may come in any order
				packet := ip(version, id, n*mtu, n < len(pieces)-1, piece)
				frames = append(frames, frame{1_700_000_000*64 + 2*i, packet, len(packet)})
			}
		})
	}
	return frames
}

func ip(version, id, offset int, more bool, payload []byte) []byte {
	flag := 0
	if more {
		flag = 1
	}
	if version == 4 {
		header := big.AppendUint16(big.AppendUint16(big.AppendUint16([]byte{0x45, 0}, uint16(20+len(payload))), uint16(id)), uint16(flag<<13|offset/8))
		return slices.Concat(header, []byte{64, 17, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2}, payload)
	}
	options := []byte{17, 0, 1, 4, 0, 0, 0, 0} // hop-by-hop, of padding only
	if more || offset > 0 {
		options = big.AppendUint32(big.AppendUint16(append([]byte{44}, append(options[1:], 17, 0)...), uint16(offset|flag)), uint32(id))
	}
	address := append([]byte{0x20, 0x01, 0x0d, 0xb8}, make([]byte, 11)...)
	return slices.Concat([]byte{0x60, 0, 0, 0}, big.AppendUint16(nil, uint16(len(options)+len(payload))), []byte{0, 64}, address, []byte{1}, address, []byte{2}, options, payload)
}

type link struct {
	name   string
	number uint16
	header func(etherType []byte) []byte
}

var links = []link{
	{"Ethernet", 1, func(t []byte) []byte { return append(make([]byte, 12), t...) }},
	{"VLAN", 1, func(t []byte) []byte { return slices.Concat(make([]byte, 12), []byte{0x81, 0, 0, 5}, t) }},
	{"QinQ", 1, func(t []byte) []byte {
		return slices.Concat(make([]byte, 12), []byte{0x88, 0xa8, 0, 5, 0x81, 0, 0, 6}, t)
	}},
	{"cooked", 113, func(t []byte) []byte { return slices.Concat([]byte{0, 0, 0, 1, 0, 6}, make([]byte, 8), t) }},
	{"cooked v2", 276, func(t []byte) []byte { return slices.Concat(t, []byte{0, 0, 0, 0, 0, 2, 0, 1, 0, 6}, make([]byte, 8)) }},
	{"BSD loopback", 0, func([]byte) []byte { return []byte{2, 0, 0, 0} }},
	{"OpenBSD loopback", 108, func([]byte) []byte { return []byte{0, 0, 0, 2} }},
	{"raw", 101, func([]byte) []byte { return nil }},
	{"raw IPv4", 228, func([]byte) []byte { return nil }},
	{"raw IPv6", 229, func([]byte) []byte { return nil }},
}

func (l link) wrap(f frame, snap int) frame {
	etherType := map[byte][]byte{4: {8, 0}, 6: {0x86, 0xdd}}[f.data[0]>>4]
	data := slices.Concat(l.header(etherType), f.data)
	return frame{f.at, data[:min(len(data), snap)], len(data)}
}

func words(order binary.AppendByteOrder, values ...int64) (b []byte) {
	for _, v := range values {
		b = order.AppendUint32(b, uint32(v))
	}
	return b
}

func pcap(order binary.AppendByteOrder, magic, perSecond int64) func([]frame, link, int) []byte {
	return func(frames []frame, l link, snap int) []byte {
		file := slices.Concat(words(order, magic), order.AppendUint16(order.AppendUint16(nil, 2), 4), words(order, 0, 0, int64(snap), int64(l.number)))
		for _, f := range frames {
			f = l.wrap(f, snap)
			file = append(append(file, words(order, f.at/64, f.at%64*perSecond/64, int64(len(f.data)), int64(f.length))...), f.data...)
		}
		return file
	}
}

// pcapng puts every other frame on a second interface, of another link type.
func pcapng(order binary.AppendByteOrder, resolution byte, perSecond uint64) func([]frame, link, int) []byte {
	block := func(kind int64, parts ...[]byte) []byte {
		body := slices.Concat(parts...)
		body = append(body, make([]byte, -len(body)&3)...)
		return slices.Concat(words(order, kind, int64(len(body)+12)), body, words(order, int64(len(body)+12)))
	}
	halves := func(a, b uint16) []byte { return order.AppendUint16(order.AppendUint16(nil, a), b) }
	return func(frames []frame, l link, snap int) []byte {
		file := block(0x0a0d0d0a, words(order, 0x1a2b3c4d), halves(1, 0), words(order, -1, -1))
		devices := []link{l, links[4]}
		for _, d := range devices {
			file = append(file, block(1, halves(d.number, 0), words(order, int64(snap)), halves(9, 1), []byte{resolution, 0, 0, 0}, halves(0, 0))...)
		}
		for i, f := range frames {
			f = devices[i%2].wrap(f, snap)
			units := uint64(f.at) * (perSecond / 64)
			file = append(file, block(6, words(order, int64(i%2), int64(units>>32), int64(units), int64(len(f.data)), int64(f.length)), f.data)...)
		}
		return file
	}
}

var containers = map[string]func([]frame, link, int) []byte{
	"pcap":                     pcap(little, 0xa1b2c3d4, 1e6),
	"pcap, big-endian":         pcap(big, 0xa1b2c3d4, 1e6),
	"pcap, nanoseconds":        pcap(little, 0xa1b23c4d, 1e9),
	"pcap, both":               pcap(big, 0xa1b23c4d, 1e9),
	"pcapng":                   pcapng(little, 6, 1e6),
	"pcapng, big-endian, ns":   pcapng(big, 9, 1e9),
	"pcapng, 1024ths":          pcapng(little, 0x80|10, 1<<10),
	"pcapng, big-endian, 2^32": pcapng(big, 0x80|32, 1<<32),
}

func zipped(data []byte) []byte {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return b.Bytes()
}

func analyse(t *testing.T, file []byte) *analysis.Result {
	t.Helper()
	r, err := analysis.Read(t.Context(), "", bytes.NewReader(file), analysis.Options{})
	testkit.Must(t, err)
	return r
}

func TestEveryFormatGivesTheSameReport(t *testing.T) {
	varies := regexp.MustCompile(`"(src|dst|cut_packets)":[^,]*`)
	report := func(file []byte) string {
		r := analyse(t, file)
		text, err := json.Marshal(r.Flows)
		testkit.Must(t, err)
		return fmt.Sprint(varies.ReplaceAllString(string(text), ""), r.Skipped, r.Warnings)
	}
	want := report(containers["pcap"](flow(4, 1504), links[0], 65535))
	if !strings.Contains(want, `"kind":"rtp","ssrc":7`) || !strings.Contains(want, `"packets":589,`) {
		t.Fatal(want)
	}
	for _, c := range []struct{ version, mtu, snap int }{{4, 1504, 65535}, {6, 1504, 65535}, {4, 512, 65535}, {6, 512, 65535}, {4, 1504, 100}, {6, 512, 120}} {
		frames := flow(c.version, c.mtu)
		for name, write := range containers {
			for i, l := range links {
				file := write(frames, l, c.snap)
				if i == 0 {
					file = zipped(file)
				}
				if got := report(file); got != want {
					t.Fatalf("%+v in %s over %s:\n%s\nwant\n%s", c, name, l.name, got, want)
				}
			}
		}
	}
}

func TestFileCutAnywhereGivesTheReportSoFar(t *testing.T) {
	for _, name := range []string{"pcap", "pcapng"} {
		frames := flow(4, 1504)
		whole, complete := containers[name](frames[:51], links[0], 100), len(containers[name](frames[:50], links[0], 100))
		for end := complete + 1; end < len(whole); end++ {
			if r := analyse(t, whole[:end]); r.Flows[0].Packets != 50 || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "cut off") {
				t.Fatalf("%s cut at %d: %d packets, and %v", name, end, r.Flows[0].Packets, r.Warnings)
			}
		}
	}
}

func TestSkippedPacketsAreCountedByReason(t *testing.T) {
	frames := flow(4, 512)[1:40] // the first datagram lacks a fragment
	tcp := ip(4, 0, 0, false, make([]byte, 40))
	tcp[9] = 6
	frames = append(frames, frame{frames[38].at, tcp, 0}, frame{frames[38].at, ip(4, 0, 0, false, []byte{1, 2}), 0})
	r := analyse(t, containers["pcap"](frames, links[0], 65535))
	if got, want := r.SkippedText(), "2 skipped (fragment of an incomplete datagram), 1 skipped (headers cut short or malformed), 1 skipped (not UDP)"; got != want {
		t.Fatal(got)
	}
	if err := analyse(t, containers["pcap"](frames, link{number: 105, header: links[0].header}, 65535)).Empty(); err == nil || !strings.Contains(err.Error(), "link type 105") {
		t.Fatal(err)
	}
}

func FuzzAnyFileGivesAReportOrAnError(f *testing.F) {
	for _, write := range containers {
		f.Add(write(flow(4, 512)[:6], links[2], 90))
		f.Add(write(flow(6, 512)[:6], links[4], 120))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := analysis.Read(t.Context(), "", bytes.NewReader(file), analysis.Options{Plots: true})
		if err != nil {
			return
		}
		if _, err := json.Marshal(r.Flows); err != nil {
			t.Fatal(err)
		}
	})
}
