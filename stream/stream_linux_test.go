package stream

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"evenflow/internal/endpoint"
	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/testkit"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newEngine(t *testing.T) *Engine {
	t.Helper()
	e, err := NewEngine(EngineOptions{})
	testkit.Must(t, err)
	t.Cleanup(e.Close)
	return e
}

func config(rate pacer.Bitrate, input string, outputs ...string) Config {
	c := Defaults()
	c.Input, c.Outputs, c.Rate = input, outputs, Rate(rate)
	return c
}

func start(t *testing.T, c Config) *Stream {
	t.Helper()
	s, err := newEngine(t).Start(t.Context(), c)
	testkit.Must(t, err)
	return s
}

func await(t *testing.T, s *Stream, what string, done func(Stats) bool) {
	t.Helper()
	testkit.Eventually(t, what, func() bool { return done(s.Stats()) })
}

func numbered(count, size int) (datagrams [][]byte) {
	for i := range count {
		datagrams = append(datagrams, bytes.Repeat([]byte{byte(i)}, size))
	}
	return datagrams
}

func TestEverySizeReachesEveryOutputUnchanged(t *testing.T) {
	for _, precision := range []Precision{Eco, Normal, Max} {
		port := testkit.Port(t)
		v4, v6 := testkit.NewPeer(t, port+2), testkit.NewPeerAt(t, fmt.Sprintf("[::1]:%d", port+4))
		c := config(20*pacer.Mbps, fmt.Sprintf("udp://[::1]:%d", port), testkit.URL("udp", port+2), fmt.Sprintf("udp://[::1]:%d", port+4))
		c.Precision = precision
		start(t, c)
		var datagrams [][]byte
		for i, size := range []int{1316, 0, 1, endpoint.MaxDatagram, 0, 9000, 1472} {
			datagrams = append(datagrams, bytes.Repeat([]byte{byte(i)}, size))
		}
		testkit.NewPeerAt(t, "[::1]:0").SendTo(fmt.Sprintf("[::1]:%d", port), datagrams...)
		v4.Expect(datagrams...)
		v6.Expect(datagrams...)
	}
}

func TestReceiverThatIsDownHarmsNoOtherAndResumes(t *testing.T) {
	port := testkit.Port(t)
	steady := testkit.NewPeer(t, port+4)
	s := start(t, config(10*pacer.Mbps, testkit.URL("rtp", port), testkit.URL("rtp", port+2), testkit.URL("rtp", port+4)))
	datagrams := numbered(40, 1000)
	testkit.NewPeer(t, 0).Send(port, datagrams...)
	steady.Expect(datagrams...)
	if o := s.Stats().Outputs; !o[0].Unheard || o[1].Unheard || o[0].Sent != 40 {
		t.Fatalf("outputs: %+v", o)
	}

	late := testkit.NewPeer(t, port+2)
	testkit.NewPeer(t, 0).Send(port, datagrams...) // and the encoder is back on a new port
	late.Expect(datagrams...)
	steady.Expect(datagrams...)
}

var (
	senderReport   = append([]byte{0x80, 200, 0, 6}, make([]byte, 24)...)
	receiverReport = []byte{0x80, 201, 0, 1, 1, 2, 3, 4}
	goodbye        = slices.Concat(receiverReport, []byte{0x81, 203, 0, 1, 1, 2, 3, 4})
)

func TestRTCPPassesBothWaysAheadOfMedia(t *testing.T) {
	port := testkit.Port(t)
	encoder, encoderControl := testkit.NewPeer(t, port+2), testkit.NewPeer(t, port+3)
	receiver, receiverControl := testkit.NewPeer(t, port+4), testkit.NewPeer(t, port+5)
	c := config(MinRate, testkit.URL("rtp", port), testkit.URL("rtp", port+4))
	c.Buffer = pacer.Depth{Size: 1e6}
	s := start(t, c)

	encoder.Send(port, numbered(2, 60_000)...) // the second waits for a minute
	_, relayPort := receiver.Receive()
	receiverControl.Send(relayPort+1, receiverReport) // before the encoder has sent any RTCP
	encoderControl.Expect(receiverReport)
	encoderControl.Send(port+1, senderReport)
	receiverControl.Expect(senderReport)

	encoder.Send(port, senderReport)
	receiver.Expect(senderReport)
	receiver.Send(relayPort, []byte("not RTCP"), receiverReport)
	encoder.Expect(receiverReport)

	if got := s.Stats(); got.RTCP != (RTCPStats{Forwarded: 2, Returned: 2, Stray: 1}) || got.Queued.Datagrams != 1 {
		t.Fatalf("%+v", got)
	}
}

func TestGoodbyeFollowsTheMediaBeforeIt(t *testing.T) {
	port := testkit.Port(t)
	receiver := testkit.NewPeer(t, port+2)
	start(t, config(pacer.Mbps, testkit.URL("rtp", port), testkit.URL("rtp", port+2)))
	datagrams := append(numbered(10, 1000), goodbye, goodbye)
	testkit.NewPeer(t, 0).Send(port, datagrams...)
	receiver.Expect(datagrams...)
}

func TestRTCPCannotBeUsedToPassTheRate(t *testing.T) {
	port := testkit.Port(t)
	s := start(t, config(pacer.Mbps, testkit.URL("rtp", port), testkit.URL("rtp", port+2)))
	encoder, large := testkit.NewPeer(t, 0), slices.Concat(senderReport, make([]byte, 50_000))
	for i := range uint64(20) {
		encoder.Send(port, large)
		await(t, s, "the report", func(s Stats) bool { return s.RTCP.Forwarded+s.RTCP.Limited > i })
	}
	if got := s.Stats().RTCP; got.Limited < 10 {
		t.Fatalf("%+v", got)
	}
}

func TestEveryDatagramIsAccountedFor(t *testing.T) {
	port := testkit.Port(t)
	c := config(pacer.Mbps, testkit.URL("udp", port)+"?buffer_size=20000&sources=127.0.0.1", testkit.URL("udp", port+2))
	c.Buffer = pacer.Depth{Size: 5000}
	s := start(t, c)
	encoder, stranger := testkit.NewPeer(t, 0), testkit.NewPeerAt(t, "127.0.0.2:0")
	s.engine.threads[0].Do(func() { // while this runs nothing is read, so the socket overflows
		stranger.Send(port, numbered(3, 1000)...)
		encoder.Send(port, numbered(100, 1000)...)
	})
	await(t, s, "all input", func(s Stats) bool { return s.Received.Datagrams == 103 })
	s.Drain()
	<-s.Done()
	got := s.Stats()
	if d := got.Dropped; d[Kernel] == 0 || d[Overflow] == 0 || d[Filtered] != 3 || got.Sent.Datagrams+d.Total() != 103 {
		t.Fatalf("%+v", got)
	}
}

func TestPacketPathDoesNotAllocate(t *testing.T) {
	port := testkit.Port(t)
	s := start(t, config(MaxRate/10, testkit.URL("rtp", port), testkit.URL("rtp", port+2)))
	to := probe.Loopback(port)
	encoder, err := socket.Dial(to)
	testkit.Must(t, err)
	defer encoder.Close()
	packet := make([]byte, 1316)
	// The count is the whole process's, so it takes in the pacing thread.
	allocates := testkit.Allocates(func() func() {
		return func() {
			for range 500 {
				_ = encoder.Send(0, packet, to.AddrPort())
				_ = encoder.Send(0, senderReport, to.AddrPort())
				timer.Nap()
			}
		}
	})
	if got := s.Stats(); allocates || got.Sent.Datagrams < 100 || got.RTCP.Forwarded < 100 {
		t.Fatalf("allocates is %v, for %d packets", allocates, got.Sent.Datagrams)
	}
}

func TestEndedStreamsLeaveNoDescriptor(t *testing.T) {
	port, e := testkit.Port(t), newEngine(t)
	count := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		testkit.Must(t, err)
		return len(open)
	}
	before := count()
	for range 20 {
		s, err := e.Start(t.Context(), config(pacer.Mbps, testkit.URL("rtp", port), testkit.URL("rtp", port+2)))
		testkit.Must(t, err)
		s.Stop()
		if _, err := e.Start(t.Context(), config(pacer.Mbps, testkit.URL("rtp", port), testkit.URL("rtp", port+2), testkit.URL("udp", port+4)+"?iface=none0")); err == nil {
			t.Fatal("an unknown interface was accepted")
		}
	}
	if after := count(); after != before {
		t.Fatalf("%d descriptors became %d", before, after)
	}
}

func TestHeavyStreamsSpreadOverThreadsAndLightOnesShare(t *testing.T) {
	e := newEngine(t)
	e.mostThreads = 3 // as on a host with six CPUs
	var streams []*Stream
	var ports []uint16
	for i, rate := range []pacer.Bitrate{pacer.Mbps, pacer.Mbps, 600 * pacer.Mbps, 600 * pacer.Mbps, 600 * pacer.Mbps} {
		port := testkit.Port(t)
		c := config(rate, testkit.URL("udp", port), testkit.URL("udp", port+2))
		c.Mode, c.Buffer = Packets, pacer.Depth{Size: 1 << 20}
		s, err := e.Start(t.Context(), c)
		testkit.Must(t, err)
		if streams, ports = append(streams, s), append(ports, port); len(e.threads) != []int{1, 1, 2, 3, 3}[i] {
			t.Fatalf("%d threads for %d streams", len(e.threads), i+1)
		}
	}
	for _, port := range ports {
		receiver := testkit.NewPeer(t, port+2)
		testkit.NewPeer(t, 0).Send(port, numbered(50, 100)...)
		receiver.Expect(numbered(50, 100)...)
	}
	if err := e.SetLink(pacer.Gbps); err == nil {
		t.Error("a link was set over several threads")
	}
	streams[2].Stop()
	streams[3].Stop()
	testkit.Must(t, e.SetLink(pacer.Gbps))
}
