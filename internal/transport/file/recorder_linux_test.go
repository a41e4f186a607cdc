package file_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/capture"
	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/pipeline"
	"evenflow/internal/testkit"
	_ "evenflow/internal/testkit/seed"
	"evenflow/internal/transport"
	"evenflow/internal/transport/file"
	"evenflow/internal/transport/pcap"
)

// recording is an output of the daemon, with a live input. It numbers what it writes.
type recording struct {
	pipeline.Sink
	t    *testing.T
	next uint64
}

func tryRecording(t *testing.T, name string) (*recording, error) {
	d, err := file.Output(pcap.Format{}, file.TS{})(name, transport.Options{})
	testkit.Must(t, err)
	o, err := d.Open(t.Context(), transport.Env{Unattended: true, Force: true, Input: endpoint.Endpoint{Input: endpoint.Input{Live: true}}})
	if err != nil {
		return nil, err
	}
	o.Tune(transport.Tuning{})
	return &recording{Sink: o.Sink, t: t}, nil
}

func record(t *testing.T, name string) *recording {
	r, err := tryRecording(t, name)
	testkit.Must(t, err)
	return r
}

// packet is a transport packet that holds a number, and ends in zeros.
func packet(n uint64) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{0x47, 0x47, 0x47, 0x10}, n), make([]byte, 176)...)
}

func (r *recording) try(count int) (int, error) {
	var batch []datagram.Datagram
	for range count {
		batch = append(batch, datagram.Datagram{Data: append(make([]byte, 12), packet(r.next)...), Format: datagram.TSPackets})
		r.next++
	}
	return r.Write(r.t.Context(), batch)
}

func (r *recording) write(count int) {
	r.t.Helper()
	_, err := r.try(count)
	testkit.Must(r.t, err)
}

// numbersIn returns the numbers in a recording, which must be readable to its end.
func numbersIn(t *testing.T, content []byte) (numbers []uint64) {
	t.Helper()
	if capture.Is(content) {
		unpacked, _ := capture.Unpack(bytes.NewReader(content))
		reader, err := capture.NewReader(unpacked)
		testkit.Must(t, err)
		content = nil
		for d, err := reader.Next(); !errors.Is(err, io.EOF); d, err = reader.Next() {
			testkit.Must(t, err)
			content = append(content, d.Data...)
		}
	}
	for p := range slices.Chunk(content, 188) {
		if len(p) != 188 || p[0] != 0x47 {
			t.Fatalf("after %d packets comes %x", len(numbers), p)
		}
		numbers = append(numbers, binary.BigEndian.Uint64(p[4:]))
	}
	return numbers
}

func expect(t *testing.T, path string, from, to uint64) {
	t.Helper()
	got := numbersIn(t, testkit.ReadFile(t, path))
	if uint64(len(got)) != to-from || len(got) > 0 && (got[0] != from || got[len(got)-1] != to-1) {
		t.Fatalf("%s holds %v, want %d up to %d", filepath.Base(path), got, from, to)
	}
}

func TestRecordingGoesOnAfterItsLastWholeRecord(t *testing.T) {
	for name, sizes := range map[string]struct{ header, record int }{"rec.ts": {0, 188}, "rec.pcap": {24, 188 + 58}} {
		path := filepath.Join(t.TempDir(), name)
		rapid.Check(t, func(r *rapid.T) {
			_ = os.Remove(path)
			first := record(t, path)
			first.write(rapid.SampledFrom([]int{1, 2, 3, 5000}).Draw(r, "packets"))
			testkit.Must(t, first.Close(true))
			whole := testkit.ReadFile(t, path)
			left := max(len(whole)-rapid.IntRange(0, 600).Draw(r, "torn"), 0)
			zeros := rapid.SampledFrom([]int{0, 0, 600_000}).Draw(r, "zeros of a power cut")
			testkit.Must(t, os.WriteFile(path, append(whole[:left], make([]byte, zeros)...), 0o600))

			second := record(t, path)
			second.next = 1e6
			second.write(3)
			testkit.Must(t, second.Close(true))
			got, kept := numbersIn(t, testkit.ReadFile(t, path)), max(left-sizes.header, 0)/sizes.record
			// Zeros may complete the torn record, which then stays.
			if spare := len(got) - 3 - kept; spare < 0 || spare > min(zeros, 1) || kept > 0 && got[kept-1] != uint64(kept-1) || got[len(got)-3] != 1e6 {
				r.Fatalf("of %d whole records and 3 new ones, there are %d", kept, len(got))
			}
		})
	}
}

func TestFileThatIsNoRecordingIsLeftAlone(t *testing.T) {
	microseconds := append([]byte{0xd4, 0xc3, 0xb2, 0xa1}, capture.FileHeader()[4:]...)
	for name, content := range map[string][]byte{
		"notes.ts": []byte("precious"), "m2ts.ts": bytes.Repeat(append([]byte{1, 2, 3, 4}, packet(1)...), 9), "204.ts": bytes.Repeat(append(packet(1), make([]byte, 16)...), 9),
		"notes.pcap": []byte("precious"), "tcpdump.pcap": microseconds, "ts.pcap": packet(1),
	} {
		path := filepath.Join(t.TempDir(), name)
		testkit.Must(t, os.WriteFile(path, content, 0o600))
		if _, err := tryRecording(t, path); err == nil || !strings.Contains(err.Error(), "move it away") || !bytes.Equal(testkit.ReadFile(t, path), content) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzResumingKeepsAllButOneRecord(f *testing.F) {
	f.Add(slices.Concat(packet(1), packet(2)[:9]), false)
	f.Add(append(capture.FileHeader(), 1, 2, 3), true)
	f.Fuzz(func(t *testing.T, content []byte, isCapture bool) {
		path := filepath.Join(t.TempDir(), map[bool]string{false: "rec.ts", true: "rec.pcap"}[isCapture])
		testkit.Must(t, os.WriteFile(path, content, 0o600))
		if r, err := tryRecording(t, path); err == nil {
			testkit.Must(t, r.Close(true))
		}
		left := testkit.ReadFile(t, path)
		if cut := len(bytes.TrimRight(content, "\x00")) - len(left); !bytes.HasPrefix(content, left) || !isCapture && cut >= 188 {
			t.Errorf("%d bytes became %d", len(content), len(left))
		}
	})
}

func TestNameWithTheTimeStartsANewFileAndLosesNothing(t *testing.T) {
	for _, kind := range []string{".ts", ".pcap"} {
		dir := t.TempDir()
		synctest.Test(t, func(t *testing.T) {
			r, began := record(t, filepath.Join(dir, "%Y-%m-%d", "100%%-%H%M%S%z"+kind)), time.Now()
			for range 30 {
				r.write(2)
				time.Sleep(100 * time.Millisecond)
			}
			testkit.Must(t, r.Close(true))
			for i := range uint64(3) {
				at := began.Add(time.Duration(i) * time.Second)
				expect(t, filepath.Join(dir, at.Format("2006-01-02"), "100%-"+at.Format("150405")+"%z"+kind), 20*i, 20*i+20)
			}
		})
	}
}

func TestFileThatIsMovedDeletedOrEmptiedIsStartedAnew(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rec.pcap")
	r := record(t, path)
	r.write(5)
	testkit.Must(t, os.Rename(path, path+".1"))
	r.write(5)
	expect(t, path+".1", 0, 5)
	expect(t, path, 5, 10)
	testkit.Must(t, os.Truncate(path, 0))
	r.write(5)
	expect(t, path, 10, 15)
	testkit.Must(t, os.Remove(path))
	r.write(5)
	testkit.Must(t, r.Close(true))
	expect(t, path, 15, 20)
}

func TestTwoStreamsNeverRecordToOneFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rec.ts")
	first := record(t, path)
	if _, err := tryRecording(t, path); err == nil || !strings.Contains(err.Error(), "another stream or program") {
		t.Errorf("got %v", err)
	}
	testkit.Must(t, first.Close(true))
	if _, err := os.Stat(path); err == nil {
		t.Error("a recording of nothing was left")
	}
}

func TestEachReaderOfANamedPipeGetsAWholeCapture(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe.pcap")
	testkit.Must(t, syscall.Mkfifo(path, 0o600))
	r := record(t, path)
	for range 3 {
		if n, err := r.try(1); n != 0 || err == nil {
			t.Fatalf("with no reader, %d were written", n)
		}
		reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		testkit.Must(t, err)
		testkit.Eventually(t, "another try", func() bool { n, _ := r.try(2); return n == 2 })
		content := make([]byte, 1000)
		n, err := reader.Read(content)
		testkit.Must(t, errors.Join(err, reader.Close()))
		if got := numbersIn(t, content[:n]); !slices.Equal(got, []uint64{r.next - 2, r.next - 1}) {
			t.Fatalf("got %v of %d", got, r.next)
		}
	}
	testkit.Must(t, r.Close(true))
}

// A file that is emptied between the look at its size and the write is left with a hole at its start.
func TestHoleLeftByCopyTruncateIsRemoved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rec.pcap")
	r := record(t, path)
	r.write(5)
	testkit.Must(t, os.WriteFile(path, make([]byte, len(testkit.ReadFile(t, path))), 0o600))
	r.write(5)
	testkit.Must(t, r.Close(true))
	expect(t, path, 5, 10)
}
