package stream

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
)

// plain strips a sample to 188-byte packets, going by its name.
func plain(path string, data []byte) (packets []byte) {
	size, from := 188, 0
	if strings.Contains(path, "-192") {
		size, from = 192, 4
	} else if strings.Contains(path, "-204") {
		size = 204
	}
	for p := range slices.Chunk(data, size) {
		packets = append(packets, p[from:from+188]...)
	}
	return packets
}

func TestSamplesConvertCleanly(t *testing.T) {
	for _, path := range testkit.Samples(t, "ts/*") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			engine, err := NewEngine(EngineOptions{})
			testkit.Must(t, err)
			defer engine.Close()
			c := Defaults()
			c.Input, c.Outputs, c.Rate = path, []string{filepath.Join(t.TempDir(), "out.ts")}, 9_000_000
			s, err := engine.Start(t.Context(), c)
			testkit.Must(t, err)
			testkit.Must(t, s.Wait())

			got, err := tstest.Read(testkit.ReadFile(t, c.Outputs[0]))
			testkit.Must(t, err)
			want, err := tstest.Read(plain(path, testkit.ReadFile(t, path)))
			testkit.Must(t, err)
			testkit.Must(t, got.Constant(want, int64(c.Rate)))
			if breaks := strings.Count(path, "pcr-gap"); got.Breaks != breaks {
				t.Errorf("%d discontinuities, want %d", got.Breaks, breaks)
			}
			ours := got.Margins()
			for i, theirs := range want.Margins() {
				if margin, ok := ours[i]; ok && margin < theirs-time.Millisecond {
					t.Errorf("frame %d of PID %d has a margin of %v, and %v in the source", i, want.Frames[i].PID, margin, theirs)
				}
			}
		})
	}
}

func TestRateOfferedInPlaceOfTheSourcesOwnFits(t *testing.T) {
	engine, err := NewEngine(EngineOptions{})
	testkit.Must(t, err)
	defer engine.Close()
	c := Defaults()
	c.Input, c.Outputs, c.Rate = testkit.Samples(t, "ts/mpts-2pcr-merged.ts")[0], []string{filepath.Join(t.TempDir(), "out.ts")}, SourceRate
	s, err := engine.Start(t.Context(), c)
	testkit.Must(t, err)
	refused, ok := errors.AsType[*mpegts.VariableError](s.Wait())
	if !ok {
		t.Fatalf("it ended with %v", s.Wait())
	}
	c.Rate = Rate(refused.Needed)
	s, err = engine.Start(t.Context(), c)
	testkit.Must(t, err)
	testkit.Must(t, s.Wait())
}
