package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
)

// numbered returns a datagram that holds a number.
func numbered(n int) []byte { return binary.BigEndian.AppendUint64(make([]byte, 200), uint64(n)) }

func TestInputsOfBothIPVersionsKeepTheirSenders(t *testing.T) {
	t.Parallel()
	ports := []uint16{testkit.Port(t), testkit.Port(t), testkit.Port(t)}
	var config string
	for i, input := range []string{"udp://:%d?sources=127.0.0.1", "udp://:%d?sources=127.0.0.2", "udp://127.0.0.1:%d?sources=127.0.0.3"} {
		config += streamTable(fmt.Sprint(i), fmt.Sprintf(input, ports[i]), testkit.URL("udp", ports[i]+2), `rate = "8M"`)
	}
	startService(t, config)
	var senders, receivers []testkit.Peer
	for i, port := range ports {
		senders, receivers = append(senders, testkit.NewPeerAt(t, fmt.Sprintf("127.0.0.%d:0", i+1))), append(receivers, testkit.NewPeer(t, port+2))
	}
	for n := range 30 {
		senders[n%3].Send(ports[n%3], numbered(n))
		receivers[n%3].Expect(numbered(n))
	}
}

func TestStreamThatLacksSomethingIsDownAlone(t *testing.T) {
	testkit.InOwnNetwork(t, nil, func() { // which has no name server
		hosts := writeFile(t, "hosts", "")
		testkit.Must(t, syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""))
		config := loopTable("well", 5000, `rate = "1M"`) + streamTable("name", "udp://:5010", "udp://decoder.example:5012", `rate = "1M"`) +
			streamTable("sdp", "in.sdp", "udp://127.0.0.1:5022", `rate = "1M"`) +
			streamTable("token", "whip://127.0.0.1:5030/cam", "rtp://127.0.0.1:5032", "rate = \"1M\"\npublish_token_file = \"token\"") +
			"[[stream]]\nname = \"half\"\ninput = \"udp://:5040\"\noutputs = [\"udp://decoder.example:5044\", \"udp://127.0.0.1:5042\"]\nrate = \"1M\"\n"
		s, encoder := startService(t, config), testkit.NewPeer(t, 0)
		for _, name := range []string{"name", "sdp", "token"} {
			s.awaitState(name, "down")
		}
		s.awaitState("half", "degraded")
		evenflow(t, "check", "-c", s.path).exits(1).says(`cannot find host "decoder.example"`).says("in.sdp").says("publish_token_file")
		evenflow(t, "reload", "-c", s.path, fmt.Sprint(s.Process.Pid)).exits(0).says("warning")
		s.reloads++
		s.reload(config + loopTable("added", 5050, `rate = "1M"`))
		for _, port := range []uint16{5000, 5040, 5050} {
			receiver := testkit.NewPeer(t, port+2)
			encoder.Send(port, numbered(1))
			receiver.Expect(numbered(1))
		}

		testkit.Must(t, os.WriteFile(hosts, []byte("127.0.0.1 decoder.example\n"), 0o600))
		testkit.Must(t, os.WriteFile(s.beside("token"), []byte("sesame"), 0o600))
		testkit.Must(t, os.Rename(h264SDP(t, 5020), s.beside("in.sdp")))
		for _, name := range []string{"name", "sdp", "token", "half"} {
			s.awaitState(name, "waiting")
		}
		evenflow(t, "check", "-c", s.path).exits(0)
		looped := writeFile(t, "loop.toml", streamTable("loop", "udp://:5060", "udp://decoder.example:5060", `rate = "1M"`))
		evenflow(t, "check", "-c", looped).exits(1).says("loops back")
		evenflow(t, "run", "-c", looped).says("loops back")
	})
}

func TestInputThatCannotPlayLeavesTheOldOneOnAir(t *testing.T) {
	t.Parallel()
	port, tooBig := testkit.Port(t), syntheticFile(t, 20)
	s, receiver, encoder := startService(t, loopTable("a", port, `rate = "1M"`)), testkit.NewPeer(t, port+2), testkit.NewPeer(t, 0)
	for says, input := range map[string]string{"no such file": "missing.ts", "needs a rate of": tooBig} {
		s.reload(streamTable("a", input, testkit.URL("udp", port+2), `rate = "1M"`))
		s.await("a", "alarmed", func(r streamReport) bool { return strings.Contains(fmt.Sprint(r.Alarms), says) })
		evenflow(t, "check", "-c", s.path).exits(1).says(says)
		encoder.Send(port, []byte(says))
		receiver.Expect([]byte(says))
	}
	s.reload(streamTable("a", "later.ts", testkit.URL("udp", port+2), `rate = "3M"`))
	testkit.Must(t, os.Rename(tooBig, s.beside("later.ts")))
	if datagram, _ := receiver.Receive(); len(datagram) != 1316 {
		t.Errorf("%d bytes came", len(datagram))
	}
}

func TestStreamsCanSwapPortsAndRecordings(t *testing.T) {
	t.Parallel()
	a, b := testkit.Port(t), testkit.Port(t)
	config := func(first, second uint16) string {
		const table = "[[stream]]\nname = %q\ninput = %q\noutputs = [%q, \"%d.pcap\"]\nrate = \"1M\"\n"
		return fmt.Sprintf(table, "a", testkit.URL("udp", first), testkit.URL("udp", a+2), first) + fmt.Sprintf(table, "b", testkit.URL("udp", second), testkit.URL("udp", b+2), second)
	}
	s, receiver := startService(t, config(a, b)), testkit.NewPeer(t, a+2)
	s.reload(config(b, a))
	testkit.Eventually(t, "both to start again", func() bool { return strings.Count(s.stderr(), "started") == 4 })
	testkit.NewPeer(t, 0).Send(b, numbered(1))
	if receiver.Expect(numbered(1)); strings.Contains(s.stderr(), "ERROR") {
		t.Error("one had to be tried again")
	}
}

func TestFileThatEndsWithDamageIsNotPlayedAgain(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	short := writeFile(t, "short.ts", string(tstest.NewProgramme(256).Frame(nil, 70)))
	s := startService(t, fmt.Sprintf("[[stream]]\nname = \"a\"\ninput = %q\noutputs = [%q, \"/dev/full\"]\nrate = \"8M\"\n", short, testkit.URL("udp", port)))
	s.await("a", "ended with an alarm", func(r streamReport) bool {
		return r.State == "ended" && strings.Contains(fmt.Sprint(r.Alarms), "no space")
	})
	if time.Sleep(500 * time.Millisecond); strings.Count(s.stderr(), "started") != 1 {
		t.Error("it started again")
	}
}

func TestStreamWhoseChangeFailsStillLetsGoOfWhatAnotherNeeds(t *testing.T) {
	t.Parallel()
	a, b := testkit.Port(t), testkit.Port(t)
	s, receiver := startService(t, loopTable("a", a, `rate = "1M"`)), testkit.NewPeer(t, a+2)
	s.reload(streamTable("a", testkit.URL("udp", a), "missing/rec.pcap", `rate = "1M"`) + streamTable("b", testkit.URL("udp", b), testkit.URL("udp", a+2), `rate = "1M"`))
	s.awaitState("a", "down")
	s.awaitState("b", "waiting")
	testkit.NewPeer(t, 0).Send(a, numbered(1))
	testkit.NewPeer(t, 0).Send(b, numbered(2))
	receiver.Expect(numbered(2))
}

func TestNamedPipeLosesNothingOfAWriterThatComesWhileTheLastDrains(t *testing.T) {
	t.Parallel()
	pipe, clip := filepath.Join(t.TempDir(), "pipe"), testkit.ReadFile(t, syntheticFile(t, 10))
	testkit.Must(t, syscall.Mkfifo(pipe, 0o600))
	s := startService(t, fmt.Sprintf("[[stream]]\nname = \"a\"\ninput = %q\noutputs = [%q, \"rec.ts\"]\nrate = \"8M\"\n", pipe, testkit.URL("udp", testkit.Port(t))))
	for range 2 {
		testkit.Must(t, os.WriteFile(pipe, clip, 0o600))
		time.Sleep(100 * time.Millisecond) // the clip is longer
	}
	testkit.Eventually(t, "both to be recorded", func() bool {
		recorded, _ := os.ReadFile(s.beside("rec.ts"))
		return bytes.Count(recorded, []byte{0x47, 0x41, 0}) == 2*bytes.Count(clip, []byte{0x47, 0x41, 0})
	})
}
