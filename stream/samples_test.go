package stream

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"evenflow/internal/mpegts/cbr"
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

// convert runs a file through a stream at a rate, and returns the output.
func convert(t *testing.T, path string, rate Rate) ([]byte, error) {
	engine, err := NewEngine(EngineOptions{})
	testkit.Must(t, err)
	defer engine.Close()
	c := Defaults()
	c.Input, c.Outputs, c.Rate = path, []string{filepath.Join(t.TempDir(), "out.ts")}, rate
	s, err := engine.Start(t.Context(), c)
	testkit.Must(t, err)
	if err := s.Wait(); err != nil {
		return nil, err
	}
	return testkit.ReadFile(t, c.Outputs[0]), nil
}

func TestSamplesGainNoFault(t *testing.T) {
	for _, path := range testkit.Samples(t, "ts/*") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			source, err := tstest.Read(plain(path, testkit.ReadFile(t, path)))
			testkit.Must(t, err)
			had, least := source.Judge(0), int64(9e6) // for a sample with no clock, whose length follows from the rate
			_, err = convert(t, path, Rate(cbr.MinRate))
			if refusal, ok := errors.AsType[*RateError](err); ok && had.Length > 0 {
				least = int64(refusal.Needed)
			}
			for _, rate := range []int64{least, 2 * least} {
				data, err := convert(t, path, Rate(rate))
				testkit.Must(t, err)
				out, err := tstest.Read(data)
				testkit.Must(t, err)
				testkit.Must(t, out.Keeps(source))
				if breaks := strings.Count(path, "pcr-gap"); out.Breaks != breaks {
					t.Errorf("at %d: %d discontinuities, want %d", rate, out.Breaks, breaks)
				}
				gained := out.Judge(rate).Only(func(f tstest.Fault) bool {
					if f.Check == tstest.CATError { // it is put down to whichever scrambled packet comes first
						return had.Count(f.Check) == 0
					}
					return had.Counts()[tstest.Fault{Check: f.Check, PID: f.PID}] == 0
				})
				if err := gained.Err(); err != nil || out.ContinuityErrors > source.ContinuityErrors {
					t.Errorf("at %d: %d continuity errors, and %v", rate, out.ContinuityErrors, err)
				}
			}
		})
	}
}

func TestCheckerFindsNoFaultInABroadcastsAudio(t *testing.T) {
	s, err := tstest.Read(testkit.ReadFile(t, testkit.Samples(t, "ts/mpts-2pcr-merged.ts")[0]))
	testkit.Must(t, err)
	const audio = 1021
	if v := s.Judge(0).Only(func(f tstest.Fault) bool { return f.PID == audio }); v.Err() != nil || v.Fullest[audio] == 0 {
		t.Errorf("its buffer was %v full: %v", v.Fullest[audio], v.Err())
	}
}

func TestRateOfferedInPlaceOfTheSourcesOwnFits(t *testing.T) {
	path := testkit.Samples(t, "ts/mpts-2pcr-merged.ts")[0]
	_, err := convert(t, path, SourceRate)
	refused, ok := errors.AsType[*cbr.VariableError](err)
	if !ok {
		t.Fatalf("it ended with %v", err)
	}
	_, err = convert(t, path, Rate(refused.Needed))
	testkit.Must(t, err)
}
