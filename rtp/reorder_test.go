package rtp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	pion "github.com/pion/rtp"
	"pgregory.net/rapid"

	_ "evenflow/internal/testkit/seed"
	"evenflow/pacer"
)

func collect(size pacer.Size) (*Reorder, *[]uint16) {
	var got []uint16
	return NewReorder(100*time.Millisecond, size, func(payload []byte, _ pacer.Time) {
		got = append(got, binary.BigEndian.Uint16(payload))
	}), &got
}

func numbered(sequence uint16) Packet {
	return Packet{Sequence: sequence, Payload: binary.BigEndian.AppendUint16(make([]byte, 0, 1000), sequence)[:1000]}
}

func TestReorderUndoesJitterAndDuplication(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type event struct {
			at       pacer.Time
			sequence uint16
		}
		first := rapid.SampledFrom([]uint16{0, 65500}).Draw(t, "first")
		events, want := []event{{0, first}}, []uint16{first}
		for i := uint16(1); i < 300; i++ {
			copies := rapid.SampledFrom([]int{1, 1, 1, 1, 2, 0}).Draw(t, "copies")
			for range copies {
				events = append(events, event{pacer.Time(i)*1e6 + pacer.Time(rapid.IntRange(0, 99e6).Draw(t, "delay")), first + i})
			}
			if copies > 0 {
				want = append(want, first+i)
			}
		}
		slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
		r, got := collect(400_000)
		for _, e := range events {
			r.Expire(e.at)
			r.Put(e.at, numbered(e.sequence))
		}
		if r.Reset(); !slices.Equal(*got, want) || int(r.Duplicates) != len(events)-len(want) || r.Late > 0 {
			t.Fatalf("got %v, with %d duplicates and %d late", *got, r.Duplicates, r.Late)
		}
	})
}

func TestReorderLosesNothingWhenTheSequenceRestartsOrSticks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Each run is longer than the window. A number from just before the first packet would be taken for a late one.
		r, got := collect(40_000)
		sequence, step := rapid.Uint16().Draw(t, "first"), rapid.Uint16Range(0, 1).Draw(t, "step")
		var want []uint16
		for range 4 {
			for range rapid.IntRange(520, 600).Draw(t, "packets") {
				now, p := pacer.Time(len(want))*1e6, numbered(uint16(len(want)))
				want, p.Sequence = append(want, p.Sequence), sequence
				sequence += step
				r.Expire(now)
				r.Put(now, p)
			}
			sequence -= step * rapid.Uint16Range(1, 30_000).Draw(t, "back")
		}
		if r.Reset(); !slices.Equal(*got, want) || r.Duplicates+r.Late > 0 || step == 0 && r.Stuck == 0 {
			t.Fatalf("got %d of %d, with %d duplicates, %d late and %d stuck", len(*got), len(want), r.Duplicates, r.Late, r.Stuck)
		}
	})
}

func TestReorderGivesUpInTimeAndFollowsAJump(t *testing.T) {
	r, got := collect(400_000)
	r.Put(-1e8, numbered(1))
	r.Put(-9e7, numbered(0))
	r.Expire(0)
	r.Put(5, numbered(3))
	if r.Due() != 5+1e8 || r.Held() != 1 {
		t.Fatalf("due at %d, holding %d", r.Due(), r.Held())
	}
	r.Expire(r.Due())
	for _, sequence := range []uint16{2, 50_000, 4, 20_000, 20_001, 20_002} {
		r.Put(1e8+10, numbered(sequence))
	}
	r.Reset()
	if want := []uint16{0, 1, 3, 4, 20_000, 20_001, 20_002}; !slices.Equal(*got, want) || r.Lost != 1 || r.Late != 2 {
		t.Fatalf("got %v, with %d lost and %d late", *got, r.Lost, r.Late)
	}
}

func FuzzReorderAccountsForEveryPacket(f *testing.F) {
	f.Add([]byte{1, 3, 2, 2, 200, 9, 8, 7})
	f.Fuzz(func(t *testing.T, steps []byte) {
		r, got := collect(3000)
		var sequence uint16
		for i, step := range steps {
			sequence += uint16(int(int8(step)) * int(1+step%4*step%200))
			r.Expire(pacer.Time(i) * 1e7)
			r.Put(pacer.Time(i)*1e7, numbered(sequence))
		}
		if r.Reset(); len(*got)+int(r.Late+r.Duplicates) != len(steps) || r.Held() != 0 {
			t.Fatalf("%d in, %d out, %d late, %d duplicates", len(steps), len(*got), r.Late, r.Duplicates)
		}
	})
}

func FuzzParseAgreesWithPion(f *testing.F) {
	f.Add([]byte{0xb1, 0xa1, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 9, 9, 9, 9, 0, 1, 0, 1, 5, 5, 5, 5, 'h', 'i', 0, 2})
	f.Fuzz(func(t *testing.T, datagram []byte) {
		ours, ok := Parse(datagram)
		var theirs pion.Packet
		// pion also reads the elements of the two RFC 8285 extensions, and may end the header early on them.
		if !ok || theirs.Unmarshal(datagram) != nil || theirs.ExtensionProfile == 0xbede || theirs.ExtensionProfile&0xfff0 == 0x1000 {
			return
		}
		if !bytes.Equal(ours.Payload, theirs.Payload) || ours.Sequence != theirs.SequenceNumber || ours.SSRC != theirs.SSRC ||
			ours.Timestamp != theirs.Timestamp || ours.PayloadType != theirs.PayloadType || ours.Marker != theirs.Marker {
			t.Fatalf("%+v, and pion reads %+v", ours, theirs)
		}
	})
}
