package rtp

import (
	"bytes"
	"slices"
	"testing"

	"github.com/pion/rtcp"
	pion "github.com/pion/rtp"
)

func pass(f *Filler, sequence uint16, timestamp uint32, marker bool) uint16 {
	packet, _ := (&pion.Packet{Header: pion.Header{Version: 2, SSRC: 9, SequenceNumber: sequence, Timestamp: timestamp, Marker: marker}}).Marshal()
	f.Pass(packet)
	p, _ := Parse(packet)
	return p.Sequence
}

func TestFillerRenumbersAndLeavesLossVisible(t *testing.T) {
	var f Filler
	fill := func() uint16 {
		var p pion.Packet
		if err := p.Unmarshal(f.Fill()); err != nil || len(p.Payload) > 0 || p.Header.PaddingSize != 255 || p.SSRC != 9 || p.Marker {
			t.Fatalf("%v, %v", p, err)
		}
		return p.SequenceNumber
	}
	// 65535 is late, and 2 is lost.
	got := []uint16{pass(&f, 65534, 1, true), fill(), pass(&f, 0, 2, true), fill(), pass(&f, 65535, 2, false), pass(&f, 1, 3, true), fill(), pass(&f, 3, 4, true)}
	if want := []uint16{65534, 65535, 1, 2, 0, 3, 4, 6}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}

	compound, _ := rtcp.Marshal([]rtcp.Packet{
		&rtcp.SenderReport{SSRC: 9, PacketCount: 6, OctetCount: 100},
		&rtcp.ReceiverReport{Reports: []rtcp.ReceptionReport{{SSRC: 9, LastSequenceNumber: 1<<16 + 6}, {SSRC: 8, LastSequenceNumber: 6}}},
		&rtcp.TransportLayerNack{MediaSSRC: 9, Nacks: rtcp.NackPairsFromSequenceNumbers([]uint16{2, 3, 4, 5})},
	})
	f.CorrectRTCP(compound)
	packets, _ := rtcp.Unmarshal(compound)
	sender, blocks, nack := packets[0].(*rtcp.SenderReport), packets[1].(*rtcp.ReceiverReport).Reports, packets[2].(*rtcp.TransportLayerNack)
	if sender.PacketCount != 9 || sender.OctetCount != 100 || blocks[0].LastSequenceNumber != 1<<16+3 || blocks[1].LastSequenceNumber != 6 ||
		!slices.Equal(nack.Nacks[0].PacketList(), []uint16{1, 2}) {
		t.Fatal(packets)
	}
}

func TestFillerWaitsForTheEndOfAFrame(t *testing.T) {
	var video, audio Filler
	for i := range uint16(20) {
		if pass(&video, i, uint32(i/2), i%2 == 1); video.BetweenFrames() != (i%2 == 1) {
			t.Errorf("after video packet %d", i)
		}
		if pass(&audio, i, uint32(i), false); audio.BetweenFrames() != (i >= 2) {
			t.Errorf("after audio packet %d", i)
		}
	}
}

func FuzzCorrectionKeepsRTCPWhole(f *testing.F) {
	f.Add([]byte{0x81, 205, 0, 3, 0, 0, 0, 1, 0, 0, 0, 9, 0, 1, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, compound []byte) {
		var filler Filler
		pass(&filler, 1, 1, true)
		filler.Fill()
		corrected := bytes.Clone(compound)
		if filler.CorrectRTCP(corrected); IsRTCP(corrected) != IsRTCP(compound) || HasBYE(corrected) != HasBYE(compound) {
			t.Fatalf("% x", corrected)
		}
	})
}

func TestFillerFollowsASourceThatStartsOver(t *testing.T) {
	var f Filler
	pass(&f, 1000, 1, true)
	f.Fill()
	pass(&f, 0, 2, true)
	first := pass(&f, 1, 3, true)
	if f.Fill(); pass(&f, 2, 4, true) != first+2 {
		t.Fatal("the numbering is broken")
	}
}
