package main

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
	"evenflow/stream"
)

func burst(count int) [][]byte {
	return slices.Repeat([][]byte{bytes.Repeat([]byte("x"), 1000)}, count)
}

func TestFlagDefaultsAreTheLibrarysDefaults(t *testing.T) {
	var c commands
	_, err := newParser(&c).Parse([]string{"relay", "in", "out", "--rate", "8M"})
	testkit.Must(t, err)
	want := stream.Defaults()
	want.Input, want.Outputs, want.Rate = c.Relay.Input, c.Relay.Outputs, c.Relay.Rate
	if !reflect.DeepEqual(c.Relay.Config, want) {
		t.Fatalf("flags give %+v, Defaults %+v", c.Relay.Config, want)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	port := testkit.Port(t)
	testkit.NewPeer(t, port+5)
	in, out := testkit.URL("udp", port), testkit.URL("udp", port+2)
	for _, c := range []struct {
		status int
		says   string
		args   []string
	}{
		{2, "--rate", []string{in, out}},
		{2, "bits or bytes", []string{in, out, "--rate=8MB"}},
		{2, "too little", []string{in, out, "--rate=8M", "--buffer=0"}},
		{2, "loops back", []string{in, in, "--rate=8M"}},
		{2, "leave out its @", []string{"udp://@239.1.1.1:5000?iface=none0", "udp://@239.1.1.2:5000?iface=none0", out, "--rate=8M"}},
		{2, `"tll"`, []string{in, out + "?tll=1", "--rate=8M"}},
		{1, "in use", []string{testkit.URL("udp", port+5), out, "--rate=8M"}},
		{1, "RTCP needs the port above", []string{testkit.URL("rtp", port+4), out, "--rate=8M"}},
		{1, `no interface "none0"`, []string{in + "?iface=none0", out, "--rate=8M"}},
		{1, "CPU 1000", []string{in, out, "--rate=8M", "--cpu=1000"}},
	} {
		evenflow(t, append([]string{"relay"}, c.args...)...).exits(c.status).says(c.says)
	}
}

func TestFirstSignalDrainsAtTheRate(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	receiver := testkit.NewPeer(t, port+2)
	relay := evenflow(t, "relay", testkit.URL("udp", port)+"?fifo_size=1000&reuse=1", testkit.URL("udp", port+2), "--rate=800k").
		says("ignoring fifo_size, reuse")
	began := time.Now()
	testkit.NewPeer(t, 0).Send(port, burst(51)...)
	relay.signal(syscall.SIGTERM)
	receiver.Expect(burst(51)...)
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("half a second of data left in %v", took)
	}
	relay.exits(0).says("sent       51 datagrams")
}

func TestSecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	relay := evenflow(t, "relay", testkit.URL("udp", port), testkit.URL("udp", port+2), "--rate=8k", "--buffer=1MB").says("relaying")
	testkit.NewPeer(t, 0).Send(port, make([]byte, 60_000), make([]byte, 60_000), make([]byte, 60_000))
	relay.says("receiving").signal(syscall.SIGTERM).signal(syscall.SIGINT).exits(1).says("queued     2")
}

func TestOverflowNamesTheRateNeeded(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	relay := evenflow(t, "relay", testkit.URL("udp", port)+"?buffer_size=1000000000", testkit.URL("udp", port+2), "--rate=80k").
		says("net.core.rmem_max=1000000000")
	testkit.NewPeer(t, 0).Send(port, burst(50)...)
	relay.says("this input needs a rate of").says("nothing is listening")
	relay.signal(os.Interrupt).exits(1).says("packets were dropped")
}

func TestPacketsModeClaimsNothingOfTheContent(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	relay := evenflow(t, "relay", testkit.URL("udp", port), testkit.URL("udp", port+2), "--rate=8M", "--mode=packets").says("relaying")
	testkit.NewPeer(t, 0).Send(port, tstest.NewProgramme(256).Frame(nil, 7))
	if log := relay.says("as they are").stderr(); strings.Contains(log, "MPEG-TS") {
		t.Error(log)
	}
}

func TestBlockedStderrStopsNeitherPacingNorExit(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	reader, writer, err := os.Pipe()
	testkit.Must(t, err)
	defer reader.Close()
	defer writer.Close()
	testkit.Must(t, writer.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	_, _ = writer.Write(make([]byte, 2<<20)) // fills the pipe

	receiver := testkit.NewPeer(t, port+2)
	relay := command(t, "evenflow", "relay", testkit.URL("udp", port), testkit.URL("udp", port+2), "--rate=8M")
	relay.Stderr = writer
	relay.start()
	testkit.AwaitListener(t, port)
	testkit.NewPeer(t, 0).Send(port, burst(50)...)
	receiver.Expect(burst(50)...)
	relay.signal(syscall.SIGINT).exits(0)
}

func TestDemoShowsBothSides(t *testing.T) {
	t.Parallel()
	out := evenflow(t, "demo", "--duration=1s").exits(0).stdout()
	for _, want := range []string{"Before:", "After:", "█", "gap error, p99"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestNoCommandEchoesASecret(t *testing.T) {
	t.Parallel()
	const in, out = "udp://127.0.0.1:9", "udp://127.0.0.1:11"
	for _, address := range []string{"srt://:9000?passphrase=sesame", out + "?passphrase=sesame", "whep://127.0.0.1:9/live#token=sesame", "rtsp://admin:sesame@127.0.0.1/x", "127.0.0.1:9?passphrase=sesame",
		"ffmpeg -i rtsp://admin:sesame@127.0.0.1/x", "'exec:ffmpeg -passphrase sesame'", "exec:'ffmpeg -passphrase sesame'"} {
		for _, args := range [][]string{
			{"relay", address, out, "--rate=1M"}, {"relay", in, address, "--rate=1M"}, {"analyze", address}, {"plan", address}, {"plan", "x", address},
			{"check", "-c", writeFile(t, "c.toml", streamTable("a", address, out, `rate = "1M"`)+streamTable("b", in, address, `rate = "1M"`))},
			{"check", "-c", writeFile(t, "c.toml", "[[stream]]\ninput = "+address)},
		} {
			p := evenflow(t, args...)
			if <-p.exited; p.ProcessState.Success() || strings.Contains(p.stdout()+p.stderr(), "sesame") {
				t.Errorf("%q said %s", args, p.stdout()+p.stderr())
			}
		}
	}
}
