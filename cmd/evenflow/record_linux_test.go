package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
)

// recorded returns the numbers of the datagrams in some captures, each of which must be readable to its end.
func recorded(t *testing.T, paths ...string) (numbers []int) {
	t.Helper()
	for _, path := range paths {
		content, err := capture.Unpack(bytes.NewReader(testkit.ReadFile(t, path)))
		testkit.Must(t, err)
		reader, err := capture.NewReader(content)
		testkit.Must(t, err)
		for d, err := reader.Next(); !errors.Is(err, io.EOF); d, err = reader.Next() {
			testkit.Must(t, err)
			numbers = append(numbers, int(binary.BigEndian.Uint64(d.Data[200:])))
		}
	}
	return numbers
}

func counts(numbers []int, upTo int) bool {
	return len(numbers) == upTo && slices.IsSorted(numbers) && len(slices.Compact(slices.Clone(numbers))) == upTo
}

// counter sends numbered datagrams through a stream, and sees each arrive.
type counter struct {
	encoder, receiver testkit.Peer
	port              uint16
	sent              int
}

func newCounter(t *testing.T) *counter {
	port := testkit.Port(t)
	return &counter{encoder: testkit.NewPeer(t, 0), receiver: testkit.NewPeer(t, port+2), port: port}
}

func (c *counter) pass(count int) {
	for range count {
		c.encoder.Send(c.port, numbered(c.sent))
		c.receiver.Expect(numbered(c.sent))
		c.sent++
	}
}

func recordingTable(name string, port uint16, more string, files ...string) string {
	outputs := fmt.Sprintf("%q", append(files, testkit.URL("udp", port+2)))
	return fmt.Sprintf("[[stream]]\nname = %q\ninput = %q\noutputs = %s\n%s\n", name, testkit.URL("udp", port), strings.ReplaceAll(outputs, `" "`, `", "`), more)
}

func TestDaemonNeverOverwritesARecording(t *testing.T) {
	t.Parallel()
	c := newCounter(t)
	s := startService(t, recordingTable("a", c.port, `rate = "8M"`, "rec.pcap"))
	for _, more := range []string{`latency = "1s"`, `force = true`, "force = true\nmode = \"packets\"", ""} {
		c.pass(10)
		s.reload(recordingTable(fmt.Sprint("renamed ", c.sent), c.port, "rate = \"8M\"\n"+more, "rec.pcap"))
		c.pass(10)
		s.signal(syscall.SIGTERM).exits(0)
		s.launch(t)
	}
	if got := recorded(t, s.beside("rec.pcap")); !counts(got, c.sent) {
		t.Errorf("of %d, it holds %v", c.sent, got)
	}
}

func TestRecordingsRotateByNameAndByMoving(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"run", "relay"} {
		c, dir := newCounter(t), t.TempDir()
		files := []string{filepath.Join(dir, "%Y%m%d-%H%M%S.pcap"), filepath.Join(dir, "moved.cap")}
		var p *process
		if program == "run" {
			p = startService(t, recordingTable("a", c.port, `rate = "8M"`, files...)).process
		} else {
			p = evenflow(t, "relay", testkit.URL("udp", c.port), files[0], files[1], testkit.URL("udp", c.port+2), "--rate=8M").says("relaying")
		}
		var timed []string
		testkit.Eventually(t, "three files", func() bool {
			c.pass(1)
			timed, _ = filepath.Glob(filepath.Join(dir, "2*.pcap"))
			return len(timed) >= 3
		})
		testkit.Must(t, os.Rename(files[1], files[1]+".1"))
		p.signal(syscall.SIGHUP)
		testkit.Eventually(t, "the file to be made anew", func() bool { c.pass(1); _, err := os.Stat(files[1]); return err == nil })
		c.pass(10)
		p.signal(syscall.SIGTERM).exits(0)
		timed, _ = filepath.Glob(filepath.Join(dir, "2*.pcap"))
		if !counts(recorded(t, timed...), c.sent) || !counts(recorded(t, files[1]+".1", files[1]), c.sent) {
			t.Errorf("%s lost some of %d datagrams", program, c.sent)
		}
	}
}

func TestOutputThatCannotOpenHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c, dir := newCounter(t), t.TempDir()
	pipe, later := filepath.Join(dir, "pipe.pcap"), filepath.Join(dir, "later", "rec.pcap")
	testkit.Must(t, syscall.Mkfifo(pipe, 0o600))
	s := startService(t, recordingTable("a", c.port, `rate = "8M"`, pipe, later, writeFile(t, "notes.pcap", "precious")))
	c.pass(10)
	s.await("a", "alarmed of three outputs", func(r streamReport) bool { return r.State == "degraded" && len(r.Alarms) == 3 })
	testkit.Must(t, os.Mkdir(filepath.Dir(later), 0o700))
	for range 2 {
		reader := command(t, "head", "-c", "1000", pipe).start()
		testkit.Eventually(t, "the reader to have its fill", func() bool { c.pass(1); return len(reader.stdout()) == 1000 })
		if !capture.Is([]byte(reader.exits(0).stdout())) {
			t.Error("a reader got no header")
		}
		s.await("a", "alarmed of the pipe", func(r streamReport) bool {
			c.pass(1)
			return strings.Contains(fmt.Sprint(r.Alarms), "nothing is reading")
		})
	}
	testkit.Eventually(t, "the recording", func() bool { c.pass(1); info, err := os.Stat(later); return err == nil && info.Size() > 0 })
}

func TestRecordingDaemonStaysOnAirThroughReloadsRestartsAndAFullDisk(t *testing.T) {
	testkit.InOwnNetwork(t, nil, func() {
		disk, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
		testkit.Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"))
		defer syscall.Unmount(disk, syscall.MNT_DETACH) //nolint:errcheck // the namespace takes it along anyway
		c, ts, ballast := newCounter(t), testkit.Port(t), filepath.Join(disk, "ballast")
		config := func() string {
			more := fmt.Sprintf("rate = \"%dM\"\nforce = %v\nlatency = \"%dms\"\n", 1+random.IntN(3), random.IntN(2) == 0, 200+100*random.IntN(2))
			return recordingTable(fmt.Sprint("packets ", random.IntN(2)), c.port, more+`mode = "`+[]string{"auto", "packets"}[random.IntN(2)]+`"`, disk+"/all.pcap", disk+"/%M%S.pcap") +
				recordingTable(fmt.Sprint("ts ", random.IntN(2)), ts, more, disk+"/all.ts", disk+"/%M%S.ts")
		}
		s, broadcast, tsReceiver := startService(t, config()), tstest.NewBroadcast(tstest.NewService(1)), testkit.NewPeer(t, ts+2)
		repeat(t, tstest.FrameInterval, func() { c.encoder.Send(ts, broadcast.Frame(nil, 700)) })
		onAir := func() {
			for range 20 {
				c.pass(2)
				tsReceiver.Receive()
				time.Sleep(5 * time.Millisecond)
			}
		}
		for range 40 {
			switch random.IntN(8) {
			case 0:
				s.signal(syscall.SIGTERM).exits(0)
				s.launch(t)
			case 1:
				<-s.signal(syscall.SIGKILL).exited
				s.launch(t)
			case 2, 3:
				if os.Remove(ballast) != nil && !errors.Is(os.WriteFile(ballast, make([]byte, 32<<20), 0o600), syscall.ENOSPC) {
					t.Fatal("the disk did not fill")
				}
			default:
				s.reload(config())
			}
			onAir()
		}
		_ = os.Remove(ballast)
		testkit.Eventually(t, "every output to be back", func() bool {
			onAir()
			status, _ := s.get("/healthz?require=good")
			return status == 200
		})
		s.signal(syscall.SIGTERM).exits(0)

		if all := recorded(t, disk+"/all.pcap"); !slices.IsSorted(all) || all[0] != 0 || all[len(all)-1] != c.sent-1 || len(all) == c.sent {
			t.Errorf("the recording has %d of %d datagrams, from %d to %d", len(all), c.sent, all[0], all[len(all)-1])
		}
		files, _ := filepath.Glob(disk + "/*")
		for _, path := range files {
			switch content := testkit.ReadFile(t, path); {
			case len(content) == 0: // it was killed before its first write
			case strings.HasSuffix(path, ".pcap"):
				recorded(t, path)
			case len(content)%188 != 0:
				t.Errorf("%s ends in a torn packet", path)
			default:
				readTS(t, content)
			}
		}
		testkit.Run(t, "tshark", "-q", "-r", disk+"/all.pcap")
	})
}
