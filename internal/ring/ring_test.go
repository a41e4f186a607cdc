package ring

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	_ "evenflow/internal/testkit/seed"
)

func TestArenaKeepsItsPromiseOfRoomAndEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity, largest := rapid.IntRange(1, 60).Draw(t, "capacity"), rapid.IntRange(1, 30).Draw(t, "largest")
		arena := NewArena(capacity, largest)
		type stored struct {
			span Span
			want []byte
		}
		var held Ring[stored]
		total := 0
		for i, size := range rapid.SliceOfN(rapid.IntRange(-largest/2-1, largest), 100, 300).Draw(t, "steps") {
			switch {
			case size < 0 && held.Len() > 0:
				oldest := *held.At(0)
				if got := arena.Bytes(oldest.span); !bytes.Equal(got, oldest.want) {
					t.Fatalf("read %v, stored %v", got, oldest.want)
				}
				arena.Release(oldest.span)
				held.PopFront()
				total -= len(oldest.want)
			case size >= 0:
				b := bytes.Repeat([]byte{byte(i)}, size)
				span, ok := arena.Store(b)
				if !ok {
					if total+size <= capacity || held.Len() == 0 {
						t.Fatalf("no room for %d bytes beside %d", size, total)
					}
					continue
				}
				if held.Free() == 0 {
					held.Grow()
				}
				*held.Push() = stored{span, b}
				total += size
			}
		}
	})
}
