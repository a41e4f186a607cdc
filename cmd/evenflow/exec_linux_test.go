package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"evenflow/internal/testkit"
)

func TestAdviceForAnMP4WorksAsTyped(t *testing.T) {
	t.Parallel()
	movie := filepath.Join(t.TempDir(), "Bob's movie.mp4")
	testkit.Must(t, os.Rename(makeMovie(t, "movie.mp4"), movie))
	refusal := evenflow(t, "relay", movie, "-", "--rate=8M").exits(1).stderr()
	_, input, _ := strings.Cut(strings.TrimSpace(refusal), "make the input ")
	input, _, _ = strings.Cut(input, "; if")
	out := shell(t, "evenflow relay %s - --rate 8M", input).exits(0).says("the command says").stdout()
	accepted(t, []byte(out), readTS(t, []byte(shell(t, "ffmpeg -i %q -c copy -f mpegts -", movie).exits(0).stdout())), 8e6)
}

func TestOtherProtocolsAreRefusedWithTheirCommand(t *testing.T) {
	t.Parallel()
	for input, want := range map[string]string{
		"rtsp://127.0.0.1/main":        `'exec:ffmpeg -rtsp_transport tcp -i rtsp://127.0.0.1/main -ss 0.1 -c copy -f mpegts -'` + "\n",
		"rist://@127.0.0.1:5004":       `'exec:ffmpeg -i rist://@127.0.0.1:5004 -c copy -f mpegts -'` + "\n",
		"HTTP://me:sesame@127.0.0.1/a": `'exec:ffmpeg -i HTTP://***@127.0.0.1/a -c copy -f mpegts -', and put back`,
		"rtmp://127.0.0.1/live/sesame": `'exec:ffmpeg -i rtmp://127.0.0.1/*** -c copy -f mpegts -', and put back`,
	} {
		if said := evenflow(t, "relay", input, "-", "--rate=8M").exits(2).stderr(); !strings.Contains(said, want) || strings.Contains(said, "sesame") {
			t.Errorf("%s: %s", input, said)
		}
	}
	evenflow(t, "relay", "exec:ffmpeg", "-i", "movie.mp4", "-", "--rate=8M").exits(2).says("put quotes around")
}

func TestRelayFailsWithItsCommand(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "ffmpeg")
	out := testkit.URL("udp", testkit.Port(t))
	input := fmt.Sprintf("exec:ffmpeg -i http://me:sesame@127.0.0.1:%d/a.ts -c copy -f mpegts -", testkit.Port(t)+1)
	once := evenflow(t, "relay", input, out, "--rate=8M").exits(1).says("it failed (exit status").says("Connection refused")
	looped := evenflow(t, "relay", input, out, "--rate=8M", "--loop").says("starting the command again").signal(os.Interrupt).exits(1)
	if said := once.stderr() + looped.stderr(); strings.Contains(said, "sesame") {
		t.Error(said)
	}
	evenflow(t, "relay", "exec:no-such-program", out, "--rate=8M").exits(1).says(`cannot run "no-such-program"`)
	config := writeFile(t, "config.toml", streamTable("a", "exec:./feed", out, `rate = "8M"`))
	evenflow(t, "check", "-c", config).exits(1).says(`cannot run "./feed"`)
}

// A run that fails is cut off in the middle of a frame. The receiver must get one stream all the same.
func TestRestartsLeaveOneStreamThatDecodes(t *testing.T) {
	t.Parallel()
	movie := makeMovie(t, "movie.ts")
	cut := len(testkit.ReadFile(t, movie)) / 2 / 188 * 188
	for name, input := range map[string]string{"ends": "exec:cat " + movie, "fails": fmt.Sprintf("exec:sh -c 'head -c %d %s; false'", cut, movie)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const rate, seconds = 8_000_000, 5
			out := filepath.Join(t.TempDir(), "out.ts")
			relay := evenflow(t, "relay", input, out, "--rate", fmt.Sprint(rate), "--loop")
			testkit.Eventually(t, "some runs", func() bool { info, err := os.Stat(out); return err == nil && info.Size() > rate/8*seconds })
			relay.signal(os.Interrupt).exits(map[string]int{"fails": 1}[name])
			testkit.Must(t, readTS(t, testkit.ReadFile(t, out)).Judge(rate).Err())
			decoder := ffmpeg(t, "-i %s %s", out, "-map 0:v -fps_mode passthrough -f framemd5 -").start().exits(0)
			if frames := len(hashes(decoder.stdout(), 0)); frames < 4*25 || strings.Contains(decoder.stderr(), "h264") {
				t.Errorf("%d frames decode: %s", frames, decoder.stderr())
			}
		})
	}
}

func TestDaemonShowsAFailingCommandUntilItWorks(t *testing.T) {
	t.Parallel()
	s := startService(t, streamTable("a", "exec:cat in.ts", testkit.URL("udp", testkit.Port(t)), `rate = "8M"`), "LC_ALL=C")
	s.await("a", "down", func(r streamReport) bool {
		return r.State == "down" && len(r.Alarms) > 0 && r.Alarms[0].Kind == "command" && strings.Contains(r.Alarms[0].Message, "in.ts: No such file")
	})
	testkit.Must(t, os.Rename(syntheticFile(t, 2), s.beside("in.ts"))) // it runs in the config's folder
	s.await("a", "on air", func(r streamReport) bool { return r.Sent > 0 && r.State != "down" })
	if _, metrics := s.get("/metrics"); !regexp.MustCompile(`evenflow_input_command_failures_total\{.*\} [1-9]`).MatchString(metrics) {
		t.Error(metrics)
	}
	s.signal(syscall.SIGTERM).exits(0)
}

func TestCommandInheritsNothingOfOursAndDiesWithUs(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "sh", "sleep")
	relay := command(t, "evenflow", "relay", `exec:sh -c 'exec 3>&1; sleep 600 & echo pids $$ $! >&2; wait'`, testkit.URL("udp", testkit.Port(t)), "--rate=8M")
	relay.Env = append(relay.Env, "EVENFLOW_VIEW_TOKEN=sesame", "EVENFLOW_PUBLISH_TOKEN=sesame", "NOTIFY_SOCKET=sesame", "MINE=kept")
	pids := regexp.MustCompile(`pids (\d+) (\d+)`).FindStringSubmatch(relay.start().says("pids").stderr())[1:]

	if environment := string(testkit.ReadFile(t, "/proc/"+pids[0]+"/environ")); strings.Contains(environment, "sesame") || !strings.Contains(environment, "MINE=kept") {
		t.Error("its environment has a token, or lacks the user's variable")
	}
	ignored := regexp.MustCompile(`SigIgn:\s*(\w+)`).FindSubmatch(testkit.ReadFile(t, "/proc/"+pids[0]+"/status"))[1]
	if mask, _ := strconv.ParseUint(string(ignored), 16, 64); mask&(1<<(syscall.SIGPIPE-1)) != 0 {
		t.Error("it ignores SIGPIPE")
	}
	pid, _ := strconv.Atoi(pids[0])
	its, err := unix.SchedGetAttr(pid, 0)
	testkit.Must(t, err)
	if usual, _ := unix.SchedGetAttr(0, 0); its.Policy != unix.SCHED_NORMAL || its.Runtime < usual.Runtime/2 {
		t.Errorf("it is scheduled as %+v, and others as %+v", its, usual)
	}

	relay.signal(syscall.SIGKILL)
	for _, pid := range pids {
		testkit.Eventually(t, "the end of process "+pid, func() bool {
			status, err := os.ReadFile("/proc/" + pid + "/status")
			return err != nil || strings.Contains(string(status), "zombie") // init's to reap
		})
	}
}
