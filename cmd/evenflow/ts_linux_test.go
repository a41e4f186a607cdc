package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
)

// shell runs a command line, in which evenflow is the one under test.
func shell(t *testing.T, format string, args ...any) *process {
	t.Helper()
	return command(t, "bash", "-o", "pipefail", "-c", fmt.Sprintf("evenflow() { %q \"$@\"; }; ", os.Args[0])+fmt.Sprintf(format, args...)).start()
}

func makeMovie(t *testing.T, name string) string {
	path := filepath.Join(t.TempDir(), name)
	ffmpeg(t, "%s -f lavfi -i sine=r=48000 -t 3 -c:v libx264 -preset veryfast -crf 22 -g 25 -bf 2 -c:a aac %s", burstyVideo, path).start().exits(0)
	return path
}

const decodeAll = "-map 0:v -map 0:a -fps_mode passthrough -f framemd5 -"

func sameMedia(t *testing.T, got, want *process) {
	t.Helper()
	for stream := range 2 {
		sameFrames(t, hashes(got.exits(0).stdout(), stream), hashes(want.exits(0).stdout(), stream))
	}
}

func TestFFmpegPipeToUDP(t *testing.T) {
	t.Parallel()
	movie := makeMovie(t, "movie.mp4")
	source := shell(t, "ffmpeg -v error -i %s -c copy -f mpegts - | ffmpeg -v error -i - %s", movie, decodeAll)
	for _, re := range []string{"", "-re"} {
		port := testkit.Port(t)
		receiver := ffmpeg(t, "-analyzeduration 1000000 -i %s?timeout=4000000&buffer_size=4000000 %s", testkit.URL("udp", port), decodeAll).start()
		testkit.AwaitListener(t, port)
		shell(t, "ffmpeg -v error %s -i %s -c copy -f mpegts - | evenflow relay - %s --rate 8M", re, movie, testkit.URL("udp", port)).
			exits(0).says("late       0 frames")
		sameMedia(t, receiver, source)
	}
}

func TestFFmpegUDPToRTP(t *testing.T) {
	t.Parallel()
	port, movie := testkit.Port(t), makeMovie(t, "movie.ts")
	// ffmpeg's RTP reader never gives up a stream's last frames, so the clip goes on past those compared.
	const decodeMost = "-map 0:v -map 0:a -fps_mode passthrough -t 2.5 -f framemd5 -"
	// Given an rtp:// address, ffmpeg reads one packet and opens the port anew, and loses what comes meanwhile.
	sdp := writeFile(t, "ts.sdp", fmt.Sprintf("v=0\no=- 0 0 IN IP4 127.0.0.1\ns=-\nc=IN IP4 127.0.0.1\nt=0 0\nm=video %d RTP/AVP 33\n", port+2))
	receiver := ffmpeg(t, "-protocol_whitelist file,udp,rtp -analyzeduration 1000000 -buffer_size 4000000 -i %s %s", sdp, decodeMost).start()
	testkit.AwaitListener(t, port+3)
	relay := evenflow(t, "relay", testkit.URL("udp", port), testkit.URL("rtp", port+2), "--rate", "8M").says("relaying")
	ffmpeg(t, "-re -i %s -c copy -f mpegts %s", movie, testkit.URL("udp", port)).start().exits(0)
	sameMedia(t, receiver, ffmpeg(t, "-i %s %s", movie, decodeMost).start())
	relay.says("found MPEG-TS").says("--mode packets").signal(os.Interrupt).exits(0)
}

func TestFileToFileAndToStdout(t *testing.T) {
	t.Parallel()
	movie, out := makeMovie(t, "movie.ts"), filepath.Join(t.TempDir(), "out.ts")
	evenflow(t, "relay", movie, out, "--rate", "8M").exits(0).says("DTS margin")
	sameMedia(t, ffmpeg(t, "-i %s %s", out, decodeAll).start(), ffmpeg(t, "-i %s %s", movie, decodeAll).start())

	began := time.Now()
	paced := evenflow(t, "relay", movie, "-", "--rate", "8M").exits(0).stdout()
	if took := time.Since(began); took < 2900*time.Millisecond || !bytes.Equal([]byte(paced), testkit.ReadFile(t, out)) {
		t.Errorf("stdout got %d bytes in %v, which should be the file's in 3 s", len(paced), took)
	}
}

func readTS(t *testing.T, data []byte) *tstest.Stream {
	t.Helper()
	s, err := tstest.Read(data)
	testkit.Must(t, err)
	return s
}

// syntheticFile is a stream of a little over 2 Mb/s.
func syntheticFile(t *testing.T, seconds int) string {
	p := tstest.NewProgramme(256)
	var data []byte
	for range 25 * seconds {
		data = p.Frame(data, 54)
	}
	return writeFile(t, "in.ts", string(data))
}

func TestRateTooLow(t *testing.T) {
	t.Parallel()
	in, dir := syntheticFile(t, 20), t.TempDir()
	out := filepath.Join(dir, "out.ts")
	refusal := evenflow(t, "relay", in, out, "--rate=1M").exits(1).says("too low").stderr()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	needed := regexp.MustCompile(`needs a rate of (\S+)`).FindStringSubmatch(refusal)[1]
	evenflow(t, "relay", in, out, "--rate", needed).exits(0)
	evenflow(t, "relay", in, testkit.URL("udp", testkit.Port(t)), "--rate=1M").exits(1).says("needs a rate of " + needed)

	shell(t, "cat %s | evenflow relay - %s --force --rate 1M", in, out).exits(1).says("frames reached the decoder late")
	if got, want := readTS(t, testkit.ReadFile(t, out)), readTS(t, testkit.ReadFile(t, in)); got.Constant(want, 1e6) != nil {
		t.Error("a piped stream should go on to its end")
	}
}

func TestFilesAreNeverHarmed(t *testing.T) {
	t.Parallel()
	in, precious := syntheticFile(t, 10), writeFile(t, "precious.ts", "precious")
	link, size := filepath.Join(t.TempDir(), "link.ts"), len(testkit.ReadFile(t, in))
	testkit.Must(t, os.Symlink(in, link))

	evenflow(t, "relay", in, precious, "--rate=8M").exits(1).says("--force")
	for _, refused := range []*process{
		evenflow(t, "relay", in, precious, testkit.URL("udp", 9), "--rate=8M").exits(1).says("only the first argument is the input").says("cat "),
		evenflow(t, "relay", testkit.URL("udp", testkit.Port(t)), precious, "--rate=8M").exits(1).says("%Y%m%d"),
	} {
		if strings.Contains(refused.stderr(), "force") {
			t.Errorf("it advises destroying the file: %s", refused.stderr())
		}
	}
	evenflow(t, "relay", in, precious, "--rate=1M", "--force").exits(1).says("too low")
	shell(t, "echo hello there | evenflow relay - %s --force --rate 8M", precious).exits(1).says("-f mpegts")
	evenflow(t, "relay", in, link, "--rate=8M", "--force").exits(1).says("that is the input")
	shell(t, "evenflow relay - %s --force --rate 8M < %s", in, in).exits(1).says("that is the input")
	if string(testkit.ReadFile(t, precious)) != "precious" || len(testkit.ReadFile(t, in)) != size {
		t.Fatal("a file was harmed")
	}
	evenflow(t, "relay", in, precious, "--rate=8M", "--force").exits(0)
}

func TestWrongInputSaysWhatToDo(t *testing.T) {
	t.Parallel()
	out := testkit.URL("udp", testkit.Port(t))
	for content, says := range map[string]string{
		"\x00\x00\x00\x20ftypisom": "MP4", "FLV\x01\x05\x00\x00\x00\x09": "FLV", "": "empty", strings.Repeat("noise", 999): "not an MPEG transport stream",
	} {
		in := writeFile(t, "in", content)
		evenflow(t, "relay", in, out, "--rate=8M").exits(1).says(says).says("-f mpegts")
		shell(t, "cat %s | evenflow relay - %s --rate 8M", in, out).exits(1).says(says).says("-f mpegts")
	}
}

func TestLoopPlaysUntilToldToStop(t *testing.T) {
	t.Parallel()
	relay := evenflow(t, "relay", syntheticFile(t, 1), "-", "--rate=4M", "--loop")
	testkit.Eventually(t, "three seconds of output", func() bool { return len(relay.stdout()) > 1.5e6 })
	if out := readTS(t, []byte(relay.signal(syscall.SIGINT).exits(0).stdout())); out.Breaks < 2 || out.ContinuityErrors > 0 {
		t.Fatalf("%d breaks and %d continuity errors", out.Breaks, out.ContinuityErrors)
	}
}

func TestNamedPipeWaitsForItsWriter(t *testing.T) {
	t.Parallel()
	fifo, in := filepath.Join(t.TempDir(), "fifo"), syntheticFile(t, 1)
	testkit.Must(t, syscall.Mkfifo(fifo, 0o600))
	relay := evenflow(t, "relay", fifo, "-", "--rate=4M").says("relaying")
	testkit.Must(t, os.WriteFile(fifo, testkit.ReadFile(t, in), 0))
	testkit.Must(t, readTS(t, []byte(relay.exits(0).stdout())).Constant(readTS(t, testkit.ReadFile(t, in)), 4e6))
}

func TestClosedStdoutAndFullDisk(t *testing.T) {
	t.Parallel()
	in, port := syntheticFile(t, 2), testkit.Port(t)
	shell(t, "evenflow relay %s - --rate 8M --loop | head -c 10", in).exits(1).says("broken pipe")
	evenflow(t, "relay", in, "/dev/full", "--rate=8M", "--loop").exits(1).says("no space left")
	// Another output goes on to the end.
	evenflow(t, "relay", in, "/dev/full", testkit.URL("udp", port), "--rate=8M").exits(1).says("no space left").says("2700 packets: 2700 sent")
}

func TestInterruptedConversionLeavesNothing(t *testing.T) {
	t.Parallel()
	in := syntheticFile(t, 100) // 12 GB at this rate, so it is far from done
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGTERM} {
		dir := t.TempDir()
		relay := evenflow(t, "relay", in, filepath.Join(dir, "out.ts"), "--rate=1G", "--buffer=10ms").says("relaying")
		relay.signal(signal).exits(1).says("no output was kept")
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%v left %v", signal, left)
		}
	}
}
