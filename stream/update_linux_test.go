package stream

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/testkit"
	_ "evenflow/internal/testkit/seed"
	"evenflow/internal/tstest"
	"evenflow/pacer"
	"evenflow/rtp"
)

// limits lists what a running stream has derived from its config, wherever that is kept: every rate,
// every set of options and the size of every store. It finds them by type, so it covers those added later.
func limits(s *Stream) (found []string) {
	seen := map[uintptr]bool{}
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		name := v.Type().String()
		switch {
		case name == "pacer.Rate", name == "endpoint.Wire", strings.HasSuffix(name, "Options"), name == "cbr.Config":
			found = append(found, fmt.Sprintf("%s = %+v", path, v))
		case name == "pipeline.Spool":
			found = append(found, fmt.Sprintf("%s holds %v", path, v.FieldByName("size")))
		case slices.ContainsFunc([]string{"pipeline.Thread", "pipeline.sharedLink", "engine.", "stats.", "meter.", "datagram.", "sync", "atomic.", "os.", "netip.", "cbr.sendClock", "file.", "whip."},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		case v.Kind() == reflect.Pointer && !v.IsNil() && !seen[v.Pointer()]:
			seen[v.Pointer()] = true
			walk(path, v.Elem())
		case v.Kind() == reflect.Interface && !v.IsNil():
			walk(path+"("+v.Elem().Type().String()+")", v.Elem())
		case strings.HasSuffix(path, ".monitors"): // all that they hold is learned from the input
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				walk(path+"."+v.Type().Field(i).Name, v.Field(i))
			}
		case v.Kind() == reflect.Slice && v.Len() > 64:
			found = append(found, fmt.Sprintf("%s has %d places", path, v.Len()))
		case v.Kind() == reflect.Slice && strings.HasSuffix(path, ".all"): // what it has learned of its input
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				walk(fmt.Sprintf("%s[%d]", path, i), v.Index(i))
			}
		}
	}
	s.engine.threads[0].Do(func() { walk("", reflect.ValueOf(s.driver)) })
	stats := s.Stats()
	for _, o := range stats.Outputs {
		found = append(found, "output "+o.Address)
	}
	return append(append(found, s.Notices()...), fmt.Sprint("load ", s.engine.threads[0].pipelines.Load(), ", reserved ", stats.Reserved))
}

func TestUpdatedStreamEqualsAFreshOne(t *testing.T) {
	port, dir, e := testkit.Port(t), t.TempDir(), newEngine(t)
	e.mostThreads = 1
	testkit.Must(t, e.SetLink(10*pacer.Gbps))
	web := testkit.Port(t) + 1
	sdp, clip, token := filepath.Join(dir, "in.sdp"), filepath.Join(dir, "clip.ts"), filepath.Join(dir, "token")
	testkit.Must(t, os.WriteFile(sdp, fmt.Appendf(nil, "v=0\no=- 0 0 IN IP4 127.0.0.1\ns=-\nc=IN IP4 127.0.0.1\nt=0 0\n"+
		"m=video %d RTP/AVP 96\na=rtpmap:96 H264/90000\nm=audio %d RTP/AVP 97\na=rtpmap:97 opus/48000/2\n", port, port+2), 0o600))
	testkit.Must(t, os.WriteFile(token, []byte("sesame"), 0o600))
	var content []byte
	for p := tstest.NewProgramme(256); len(content) < 50_000; {
		content = p.Frame(content, 7)
	}
	testkit.Must(t, os.WriteFile(clip, content, 0o600))
	out := testkit.Port(t)
	inputs := []string{testkit.URL("udp", port), testkit.URL("rtp", port), testkit.URL("rtp", port+4), sdp, clip, fmt.Sprintf("whip://127.0.0.1:%d/cam", web)}
	outputs := []string{
		testkit.URL("rtp", out), testkit.URL("udp", out+4) + "?pkt_size=376", fmt.Sprintf("whep://127.0.0.1:%d/live", web),
		filepath.Join(dir, "rec.ts"), filepath.Join(dir, "rec.pcap"),
	}
	valid := rapid.Custom(func(r *rapid.T) Config {
		c := config(rapid.SampledFrom([]pacer.Bitrate{pacer.Mbps, 8 * pacer.Mbps, 100 * pacer.Mbps}).Draw(r, "rate"), rapid.SampledFrom(inputs).Draw(r, "input"),
			rapid.SliceOfNDistinct(rapid.SampledFrom(outputs), 1, 3, rapid.ID).Draw(r, "outputs")...)
		c.Unattended, c.Loop = true, c.Input == clip
		c.Mode = rapid.SampledFrom([]Mode{Auto, Auto, TS, Packets}).Draw(r, "mode")
		c.Fill = rapid.Bool().Draw(r, "fill")
		c.Codec = rapid.SampledFrom([]Codec{"", "", "H264"}).Draw(r, "codec")
		c.Buffer = rapid.SampledFrom([]pacer.Depth{{Time: time.Second}, {Size: 300_000}}).Draw(r, "buffer")
		c.Burst = rapid.SampledFrom([]pacer.Depth{{}, {Size: 5000}}).Draw(r, "burst")
		c.Latency = rapid.SampledFrom([]time.Duration{50 * time.Millisecond, 200 * time.Millisecond}).Draw(r, "latency")
		c.Precision = rapid.SampledFrom([]Precision{Eco, Normal}).Draw(r, "precision")
		c.Priority = rapid.SampledFrom([]Priority{LowPriority, HighPriority}).Draw(r, "priority")
		c.Urgent = rapid.SampledFrom([][]Urgent{nil, {{Value: 97}}}).Draw(r, "urgent")
		c.OnIdle = rapid.SampledFrom([]IdlePolicy{StopOutput, KeepCarrier}).Draw(r, "on_idle")
		c.ViewTokenFile = rapid.SampledFrom([]string{"", token}).Draw(r, "token")
		return c
	})
	// draw returns a valid config, and what a stream that is started with it has derived.
	draw := func(r *rapid.T) (Config, []string) {
		for {
			c := valid.Draw(r, "config")
			if s, err := e.Start(t.Context(), c); err == nil {
				defer s.Stop()
				return c, limits(s)
			}
		}
	}
	encoder := testkit.NewPeer(t, 0)
	rapid.Check(t, func(r *rapid.T) {
		_ = os.Remove(outputs[3]) // packets mode may have put anything in it
		before, _ := draw(r)
		after, want := draw(r)
		s, err := e.Start(t.Context(), before)
		testkit.Must(t, err)
		defer s.Stop()
		if err := s.Update(t.Context(), after); err != nil {
			r.Fatal(err)
		}
		var got []string
		for limit := time.Now().Add(testkit.Patience); !slices.Equal(got, want); got = limits(s) { // the old shaper may have a moment left
			if time.Sleep(time.Millisecond); time.Now().After(limit) {
				r.Fatalf("only the updated stream has %q,\nand only the fresh one %q", without(got, want), without(want, got))
			}
		}
		packet := make([]byte, 200)
		rtp.NewSource(96).Stamp(packet, 0, true)
		for _, to := range []uint16{port, port + 2, port + 4} {
			encoder.Send(to, packet, senderReport)
			encoder.Send(to+1, senderReport)
		}
		s.Stats()
	})
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(others, s) })
}

func TestOutputAddedToAFilledStreamForViewersIsFilled(t *testing.T) {
	port := testkit.Port(t)
	receiver := testkit.NewPeer(t, port+2)
	c := config(pacer.Mbps, testkit.URL("rtp", port), fmt.Sprintf("whep://127.0.0.1:%d/live", port+5))
	c.Fill, c.Codec = true, "h264"
	s := start(t, c)
	c.Outputs = append(c.Outputs, testkit.URL("rtp", port+2))
	testkit.Must(t, s.Update(t.Context(), c))
	packet := make([]byte, 200)
	rtp.NewSource(96).Stamp(packet, 0, true)
	testkit.NewPeer(t, 0).Send(port, packet)
	receiver.Expect(packet)
	if filler, _ := receiver.Receive(); len(filler) != rtp.FillerSize {
		t.Fatalf("%d bytes followed", len(filler))
	}
}

func TestChangeThatFailsLeavesTheStreamAsItWas(t *testing.T) {
	port := testkit.Port(t)
	receiver, encoder := testkit.NewPeer(t, port+2), testkit.NewPeer(t, 0)
	testkit.NewPeer(t, port+1) // so that rtp:// cannot have the input's port
	c := config(pacer.Mbps, testkit.URL("udp", port), testkit.URL("udp", port+2))
	s := start(t, c)
	for says, change := range map[string]func(*Config){
		"RTCP needs the port above": func(c *Config) { c.Input = testkit.URL("rtp", port) },
		"no such file":              func(c *Config) { c.Input = filepath.Join(t.TempDir(), "missing.ts") },
		"no interface":              func(c *Config) { c.Outputs = []string{testkit.URL("udp", port+4) + "?iface=none0"} },
	} {
		next := c
		change(&next)
		if err := s.Update(t.Context(), next); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
		encoder.Send(port, []byte(says))
		receiver.Expect([]byte(says))
	}
}

func TestOutputStaysOnAirUntilItsReplacementHasOpened(t *testing.T) {
	port, folder := testkit.Port(t), filepath.Join(t.TempDir(), "later")
	old, kept, encoder := testkit.NewPeer(t, port+2), testkit.NewPeer(t, port+4), testkit.NewPeer(t, 0)
	c := config(pacer.Mbps, testkit.URL("udp", port), testkit.URL("udp", port+2), testkit.URL("udp", port+4))
	c.Unattended = true
	s := start(t, c)
	c.Outputs = []string{filepath.Join(folder, "rec.pcap"), c.Outputs[1]}
	if err := s.Update(t.Context(), c); err == nil {
		t.Error("the change was made")
	}
	encoder.Send(port, []byte("x"))
	old.Expect([]byte("x"))
	kept.Expect([]byte("x"))
	testkit.Must(t, os.Mkdir(folder, 0o700))
	testkit.Must(t, s.Update(t.Context(), c))
	if o := s.Stats().Outputs; len(o) != 2 || o[0].Down {
		t.Errorf("%+v", o)
	}
}

// A change that is tried again and again must not close the input each time.
func TestChangeThatCannotBeMadeNeverClosesTheInput(t *testing.T) {
	port := testkit.Port(t)
	testkit.NewPeer(t, port+1) // so that rtp:// cannot have the input's port
	c := config(pacer.Mbps, testkit.URL("udp", port), testkit.URL("udp", port+2))
	s := start(t, c)
	before := s.input
	c.Input = testkit.URL("rtp", port)
	if err := s.Update(t.Context(), c); err == nil || s.input != before {
		t.Errorf("the input was opened anew: %v", err)
	}
}

func TestTransportStreamFileTakesWhatTheModeSays(t *testing.T) {
	for mode, want := range map[Mode]string{Packets: "anything", Auto: ""} {
		port, path := testkit.Port(t), filepath.Join(t.TempDir(), "rec.ts")
		receiver := testkit.NewPeer(t, port+2)
		c := config(pacer.Mbps, testkit.URL("udp", port), testkit.URL("udp", port+2), path)
		c.Mode = mode
		s := start(t, c)
		testkit.NewPeer(t, 0).Send(port, []byte("anything"))
		receiver.Expect([]byte("anything")) // the file keeps nothing from the network
		s.Drain()
		err := s.Wait()
		if got, _ := os.ReadFile(path); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%s: the file holds %q, and the error is %v", mode, got, err)
		}
	}
}

func TestLocalPortIsWhereAnOutputSendsFrom(t *testing.T) {
	port := testkit.Port(t)
	receiver := testkit.NewPeer(t, port+2)
	start(t, config(pacer.Mbps, fmt.Sprintf("udp://127.0.0.1:9?localport=%d", port), fmt.Sprintf("%s?localport=%d", testkit.URL("rtp", port+2), port+5)))
	testkit.NewPeer(t, 0).Send(port, []byte("x"))
	if _, from := receiver.Receive(); from != port+5 {
		t.Errorf("it came from port %d", from)
	}
}
