package mpegts

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"evenflow/internal/tstest"
	"evenflow/rtp"
)

// decoys returns packets whose payloads hold a plausible header at one place in each.
func decoys(count int) [][]byte {
	packets := slices.Collect(slices.Chunk(tstest.NewProgramme(256).Frame(nil, count), PacketSize))
	for _, p := range packets {
		copy(p[60:], []byte{0x47, 0x01, 0x00, 0x15})
		copy(p[100:], bytes.Repeat([]byte{0x47}, 40))
	}
	return packets
}

func frame(pieces [][]byte, lossy bool) (got [][]byte, f *Framer) {
	f = NewFramer()
	keep := func(p *Packet) { got = append(got, bytes.Clone(p[:])) }
	for _, piece := range pieces {
		f.Write(piece, lossy, keep)
	}
	f.Flush(keep)
	return got, f
}

func TestFramerFindsEveryPacketHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := decoys(rapid.IntRange(2, 40).Draw(t, "packets"))
		stride := rapid.SampledFrom(strides[:]).Draw(t, "stride")
		var data []byte
		for _, p := range want {
			if extra := make([]byte, stride-PacketSize); stride == 192 {
				data = slices.Concat(data, extra, p)
			} else {
				data = slices.Concat(data, p, extra)
			}
		}
		got, f := frame(slices.Collect(slices.Chunk(data, rapid.IntRange(1, 3000).Draw(t, "piece"))), true)
		if !slices.EqualFunc(got, want, bytes.Equal) || f.Stride != stride || f.Garbage > 0 {
			t.Fatalf("found %d of %d, at a stride of %d, and %d bytes of garbage", len(got), len(want), f.Stride, f.Garbage)
		}
	})
}

func TestFramerTakesPaddingOffDatagrams(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, perDatagram := decoys(42), rapid.SampledFrom([]int{2, 3, 6, 7}).Draw(t, "packets in a datagram")
		padding := bytes.Repeat([]byte{rapid.SampledFrom([]byte{0, 0xff, 0x5a}).Draw(t, "byte")}, rapid.IntRange(1, 187).Draw(t, "padding"))
		var datagrams [][]byte
		for some := range slices.Chunk(want, perDatagram) {
			datagrams = append(datagrams, append(slices.Concat(some...), padding...))
		}
		if got, f := frame(datagrams, true); !slices.EqualFunc(got, want, bytes.Equal) || f.Stride != PacketSize || f.Garbage > 0 {
			t.Fatalf("found %d of %d, at a stride of %d, and %d bytes of garbage", len(got), len(want), f.Stride, f.Garbage)
		}
	})
}

func TestFramerLosesOnlyWhatALostDatagramTouched(t *testing.T) {
	packets := decoys(600)
	datagrams := slices.Collect(slices.Chunk(slices.Concat(packets...), 1472))
	for lost := range len(datagrams) - 2 {
		got, _ := frame(slices.Delete(slices.Clone(datagrams), lost, lost+1), true)
		want := slices.Delete(slices.Clone(packets), lost*1472/PacketSize, ((lost+1)*1472+PacketSize-1)/PacketSize)
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("without datagram %d, found %d packets, want %d", lost, len(got), len(want))
		}
	}
}

func TestFramerLosesNothingToGarbageBetweenPackets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := decoys(40)
		garbage := append([]byte{0}, rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0x47, 0x10, 0xff}), 4, 900).Draw(t, "garbage")...)
		data := slices.Concat(slices.Insert(slices.Clone(want), 10+rapid.IntRange(0, 20).Draw(t, "at"), garbage)...)
		got, f := frame(slices.Collect(slices.Chunk(data, rapid.IntRange(1, 3000).Draw(t, "piece"))), false)
		got = slices.DeleteFunc(got, func(p []byte) bool { return p[1]&0x1f != 1 }) // garbage that falls in step
		if !slices.EqualFunc(got, want, bytes.Equal) || f.SyncLosses == 0 {
			t.Fatalf("found %d of %d after %d losses of sync", len(got), len(want), f.SyncLosses)
		}
	})
}

func TestRecognise(t *testing.T) {
	ts := tstest.NewProgramme(256).Frame(nil, 20)
	inRTP := func(payloadType uint8, payload []byte) []byte {
		packet := slices.Concat(make([]byte, rtp.HeaderSize), payload)
		rtp.NewSource(payloadType).Stamp(packet, 0, false)
		return packet
	}
	for name, c := range map[string]struct {
		datagram []byte
		want     Carriage
	}{
		"seven packets":     {ts[:1316], Bare},
		"one packet":        {ts[:188], None},
		"one packet in RTP": {inRTP(33, ts[:188]), InRTP},
		"two packets":       {ts[:376], Bare},
		"lines of text":     {bytes.Repeat(append([]byte("Gain=0"), make([]byte, 182)...), 7), None},
		"cut anywhere":      {ts[1472:2944], Bare},
		"RTP":               {inRTP(33, ts[:1316]), InRTP},
		"RTP of type 96":    {inRTP(96, ts[:1316]), InRTP},
		"RTP of zeros":      {inRTP(33, make([]byte, 1316)), None},
		"all sync bytes":    {bytes.Repeat([]byte{0x47}, 1316), None},
		"text starting G":   {[]byte("GPS fix acquired"), None},
		"nothing whatever":  {nil, None},
	} {
		if got := Recognise(c.datagram); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func FuzzFramerAndPacketFields(f *testing.F) {
	f.Add(slices.Concat(decoys(8)...), uint16(100))
	f.Fuzz(func(t *testing.T, data []byte, piece uint16) {
		Recognise(data)
		got, framer := frame(slices.Collect(slices.Chunk(data, 1+int(piece))), piece%2 == 0)
		if used := uint64(len(got)*PacketSize) + framer.Garbage; used > uint64(len(data)) {
			t.Fatalf("%d bytes made %d", len(data), used)
		}
		for _, b := range got {
			p := (*Packet)(b)
			p.DTS()
			if _, ok := p.PCR(); ok {
				p.SetPCR(wrap - 1)
				if again, _ := p.PCR(); again != wrap-1 {
					t.Fatalf("the PCR reads back as %d", again)
				}
			}
		}
	})
}
