package ring_test

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"evenflow/internal/ring"
	"evenflow/internal/testkit"
	_ "evenflow/internal/testkit/seed"
)

func TestArenaAndQueueKeepEveryByteInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var arena ring.Arena
		var lengths ring.Queue[int]
		var want [][]byte
		for i := range 30 {
			size := rapid.SampledFrom([]int{0, 1, 1316, 40_000, ring.MaxString}).Draw(t, "size")
			for range rapid.IntRange(0, min(600, 400_000/(size+1))).Draw(t, "stored") {
				want = append(want, bytes.Repeat([]byte{byte(i + len(want))}, size))
				*lengths.Push() = len(arena.Store(want[len(want)-1]))
			}
			for range rapid.IntRange(0, len(want)).Draw(t, "released") {
				if length := *lengths.At(0); !bytes.Equal(arena.Front(length), want[0]) {
					t.Fatalf("%d bytes came out in place of %d others", length, len(want[0]))
				}
				arena.Release(*lengths.At(0))
				lengths.PopFront()
				want = want[1:]
			}
			if lengths.Len() != len(want) || len(want) == 0 && arena.Size() != 0 {
				t.Fatalf("%d strings of %d bytes are left, want %d", lengths.Len(), arena.Size(), len(want))
			}
		}
	})
}

func TestMemoryIsTakenOnlyForANewGreatestLength(t *testing.T) {
	if testkit.Allocates(func() func() {
		var arena ring.Arena
		var queue ring.Queue[int]
		b := make([]byte, 1000)
		return func() {
			for range 2000 {
				*queue.Push() = len(arena.Store(b))
			}
			for ; queue.Len() > 0; queue.PopFront() {
				arena.Release(*queue.At(0))
			}
		}
	}) {
		t.Error("it allocated")
	}
}
