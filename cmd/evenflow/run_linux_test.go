package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

// service is a running daemon with a status page.
type service struct {
	*process
	path, header, url string
	reloads           int
}

func streamTable(name, input, output, more string) string {
	return fmt.Sprintf("[[stream]]\nname = %q\ninput = %q\noutputs = [%q]\n%s\n", name, input, output, more)
}

func loopTable(name string, port uint16, more string) string {
	return streamTable(name, testkit.URL("udp", port), testkit.URL("udp", port+2), more)
}

func startService(t *testing.T, config string, environment ...string) *service {
	address := fmt.Sprint("127.0.0.1:", testkit.Port(t)+1)
	s := &service{header: fmt.Sprintf("[status]\nlisten = %q\n", address), url: "http://" + address}
	s.path = writeFile(t, "config.toml", s.header+config)
	s.launch(t, environment...)
	return s
}

// launch starts the daemon, or starts it again.
func (s *service) launch(t *testing.T, environment ...string) {
	s.process, s.reloads = command(t, "evenflow", "run", "-c", s.path), 0
	s.Env = append(s.Env, environment...)
	s.start().says("running")
}

// beside returns a path in the config's folder.
func (s *service) beside(name string) string { return filepath.Join(filepath.Dir(s.path), name) }

// reload returns once the daemon has taken or refused a config. A refused one must have one fault.
func (s *service) reload(config string) {
	testkit.Must(s.t, os.WriteFile(s.path, []byte(s.header+config), 0o600))
	s.signal(syscall.SIGHUP)
	s.reloads++
	testkit.Eventually(s.t, "the reload", func() bool { return strings.Count(s.stderr(), "reloaded") == s.reloads })
}

func (s *service) get(path string) (status int, body string) {
	s.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(s.url + path)
	testkit.Must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testkit.Must(s.t, err)
	return response.StatusCode, string(text)
}

type streamReport struct {
	Name, State            string
	Received, Sent, Queued int
	Viewers                int
	Alarms                 []struct{ Kind, Message string }
}

func (s *service) await(name, what string, done func(streamReport) bool) {
	s.t.Helper()
	testkit.Eventually(s.t, name+" to be "+what, func() bool {
		var report struct{ Streams []streamReport }
		_, body := s.get("/api/streams")
		testkit.Must(s.t, json.Unmarshal([]byte(body), &report))
		return slices.ContainsFunc(report.Streams, func(r streamReport) bool { return r.Name == name && done(r) })
	})
}

func (s *service) awaitState(name, state string) {
	s.t.Helper()
	s.await(name, state, func(r streamReport) bool { return r.State == state })
}

// repeat calls do at an interval until the returned function is called, or the test ends.
func repeat(t *testing.T, interval time.Duration, do func()) (stop func()) {
	quit, done := make(chan struct{}, 2), make(chan struct{})
	go func() {
		defer close(done)
		for next := time.Now(); len(quit) == 0; next = next.Add(interval) {
			time.Sleep(time.Until(next))
			do()
		}
	}()
	stop = func() { quit <- struct{}{}; <-done }
	t.Cleanup(stop)
	return stop
}

// That the link is full, and shared exactly, is tested in virtual time: a busy machine takes from both.
func TestLinkIsACeilingOnTheWire(t *testing.T) {
	ports := []uint16{testkit.Port(t), testkit.Port(t), testkit.Port(t)}
	sizes, sink := []int{1316, 1316, 400}, testkit.Port(t)
	config := "[link]\nrate = \"20M\"\n"
	for i, port := range ports {
		config += streamTable(fmt.Sprint(i), testkit.URL("udp", port), testkit.URL("udp", sink), "rate = \"10M\"\nmode = \"packets\"\n")
	}
	startService(t, strings.Replace(config, "mode =", "priority = \"high\"\nmode =", 1))
	tap, err := probe.Listen(probe.Loopback(sink))
	testkit.Must(t, err)
	defer tap.Close()
	encoder := testkit.NewPeer(t, 0)
	for i, port := range ports {
		e := probe.NewEncoder(12*pacer.Mbps, 1, sizes[i])
		repeat(t, probe.FrameInterval, func() { e.Frame(func(p []byte) { p[12] = byte(i); encoder.Send(port, p) }) })
	}

	var wire [3]float64
	var first, last pacer.Time
	batch := socket.NewBatch(probe.BatchSize)
	testkit.Eventually(t, "three seconds of output", func() bool {
		tap.Poll(batch, func(d socket.Datagram) {
			if first == 0 {
				first = d.Arrived
			} else if d.Arrived.Sub(first) > time.Second { // by then every bucket is full
				wire[d.Data[12]] += float64(len(d.Data)+28) * 8
			}
			last = d.Arrived
		})
		return last.Sub(first) > 3*time.Second
	})
	seconds := last.Sub(first).Seconds() - 1
	// The high stream may be repaying a stall at 5%.
	if all, high := (wire[0]+wire[1]+wire[2])/seconds, wire[0]/seconds*1316/1344; all > 20.2e6 || high > 10.6e6 || wire[0] < wire[1] || wire[0] < wire[2] {
		t.Errorf("the link carried %.0f b/s, and the streams %.0f bits", all, wire)
	}
}

func TestStreamThatTurnsOutConstantIsHeldBackAlone(t *testing.T) {
	t.Parallel()
	first, second := testkit.Port(t), testkit.Port(t)
	// With headers only one fits, and that one has room to make up for a busy machine.
	streams := loopTable("late", second, `rate = "2M"`) + loopTable("sure", first, "rate = \"2M\"\nmode = \"ts\"")
	s := startService(t, "[link]\nrate = \"4M\"\n"+streams)
	s.says("may be held back")
	encoder, b := testkit.NewPeer(t, 0), tstest.NewBroadcast(tstest.NewService(1))
	repeat(t, tstest.FrameInterval, func() {
		frame := b.Frame(nil, 700)
		encoder.Send(second, frame)
		encoder.Send(first, frame)
	})
	s.awaitState("sure", "good")
	s.await("late", "held back", func(r streamReport) bool { return r.Sent == 0 && len(r.Alarms) > 0 && r.Alarms[0].Kind == "held_back" })
	s.reload("[link]\nrate = \"5M\"\n" + streams)
	s.awaitState("late", "good")

	// A reload that moves the link and the rates together takes nothing off air.
	heldBack := func() string {
		_, metrics := s.get("/metrics")
		return strings.Join(regexp.MustCompile(`cause="held_back".*`).FindAllString(metrics, -1), " ")
	}
	before := heldBack()
	for range 5 {
		s.reload("[link]\nrate = \"17M\"\n" + strings.ReplaceAll(streams, "2M", "8M"))
		s.reload("[link]\nrate = \"5M\"\n" + streams)
	}
	if time.Sleep(200 * time.Millisecond); heldBack() != before {
		t.Errorf("%s became %s", before, heldBack())
	}
	s.reload("[link]\nrate = \"4M\"\n" + streams)
	s.awaitState("late", "degraded")
	s.awaitState("sure", "good")
}

func TestFiftyReloadsDisturbNoUntouchedStreamAndLeakNothing(t *testing.T) {
	t.Parallel()
	steady, changing, fleeting := testkit.Port(t), testkit.Port(t), testkit.Port(t)
	config := func(i int) string {
		text := loopTable("steady", steady, "rate = \"2M\"\nbuffer = \"10s\"") +
			fmt.Sprintf("[[stream]]\nname = \"changing\"\ninput = %q\noutputs = [%q, %q]\nrate = \"%dk\"\nbuffer = \"%ds\"\n",
				testkit.URL("rtp", changing), testkit.URL("udp", changing+2), testkit.URL("rtp", changing+4+2*uint16(i%2)), 700+100*(i%5), 10+i%3)
		if i%3 == 1 {
			text += loopTable(fmt.Sprint("fleeting", i), fleeting, `rate = "1M"`)
		}
		if i%4 == 3 {
			text = "[link]\nrate = \"50M\"\n" + text
		}
		if i%5 == 4 {
			text += "bufer = 3\n"
		}
		return text
	}
	s := startService(t, config(0))
	gauges := func() (all string) {
		_, metrics := s.get("/metrics")
		return strings.Join(regexp.MustCompile(`(?m)^(go_goroutines|process_open_fds) .*`).FindAllString(metrics, -1), ", ")
	}
	before := gauges()
	receivers, encoder, sent := []testkit.Peer{testkit.NewPeer(t, steady+2), testkit.NewPeer(t, changing+2)}, testkit.NewPeer(t, 0), 0
	stop := repeat(t, 2*time.Millisecond, func() {
		encoder.Send(steady, numbered(sent))
		encoder.Send(changing, numbered(sent))
		sent++
	})
	for i := 1; i <= 50; i++ {
		s.reload(config(i))
		time.Sleep(20 * time.Millisecond)
	}
	stop()
	for n := range sent {
		receivers[0].Expect(numbered(n))
		receivers[1].Expect(numbered(n))
	}
	testkit.Eventually(t, before, func() bool { return gauges() == before })
	if log := s.stderr(); strings.Count(log, "not reloaded") != 10 || strings.Contains(log, "restarting") {
		t.Error("not every change was made in place")
	}
	s.signal(syscall.SIGTERM).exits(0)
}

func TestRemovedStreamDrains(t *testing.T) {
	t.Parallel()
	port, other := testkit.Port(t), loopTable("other", testkit.Port(t), `rate = "1M"`)
	receiver := testkit.NewPeer(t, port+2)
	s := startService(t, other+loopTable("removed", port, `rate = "800k"`))
	testkit.NewPeer(t, 0).Send(port, burst(90)...)
	s.reload(other)
	receiver.Expect(burst(90)...)
}

func TestStreamThatFailsIsRetriedAndHealthTellsTheStatesApart(t *testing.T) {
	t.Parallel()
	blocked, filled := testkit.Port(t), testkit.Port(t)
	squatter := testkit.NewPeer(t, blocked)
	s := startService(t, "[log]\nformat = \"json\"\n"+loopTable(`a"b\<c>`, blocked, `rate = "80k"`)+loopTable("filled", filled, "rate = \"1M\"\nmode = \"ts\"\non_idle = \"fill\""))
	s.await(`a"b\<c>`, "down", func(r streamReport) bool { return r.State == "down" && strings.Contains(r.Alarms[0].Message, "in use") })
	s.awaitState("filled", "filling")
	for path, want := range map[string]int{
		"/healthz": 200, "/healthz?require=sending": 503, "/healthz?require=sending&stream=filled": 200, "/healthz?require=good&stream=filled": 503, "/healthz?stream=x": 404,
	} {
		if got, body := s.get(path); got != want {
			t.Errorf("%s: %d %s", path, got, body)
		}
	}
	testkit.Must(t, squatter.Close())
	s.awaitState(`a"b\<c>`, "waiting")
	testkit.NewPeer(t, 0).Send(blocked, burst(50)...)
	s.awaitState(`a"b\<c>`, "degraded")

	_, metrics := s.get("/metrics")
	promtool := command(t, "promtool", "check", "metrics")
	promtool.Stdin = strings.NewReader(metrics)
	promtool.start().exits(0)
	for line := range strings.Lines(s.stderr()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestInterfaceThatGoesAwayAndComesBack(t *testing.T) {
	create := []string{"link add one type veth peer name far", "address add 10.1.0.1/24 dev one", "link set one up", "link set far up"}
	testkit.InOwnNetwork(t, create, func() {
		const group = "udp://239.1.1.1:5000?iface=one"
		s := startService(t, streamTable("to", testkit.URL("udp", 6000), group, `rate = "1M"`)+streamTable("from", group, testkit.URL("udp", 7000), `rate = "1M"`))
		encoder := testkit.NewPeer(t, 0)
		repeat(t, 20*time.Millisecond, func() { encoder.Send(6000, []byte("tick")) })
		s.awaitState("from", "good")
		testkit.IP(t, "link delete one")
		s.awaitState("from", "down")
		testkit.IP(t, create...)
		s.awaitState("from", "good")
	})
}

func TestSystemdIsToldAndTheUnitIsValid(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "n")
	socket, err := net.ListenPacket("unixgram", path)
	testkit.Must(t, err)
	defer socket.Close()
	config := loopTable("a", testkit.Port(t), `rate = "1M"`)
	s := startService(t, config, "NOTIFY_SOCKET="+path, "WATCHDOG_USEC=400000")
	hears := func(want string) {
		testkit.Must(t, socket.SetReadDeadline(time.Now().Add(testkit.Patience)))
		for message := make([]byte, 100); !strings.HasPrefix(string(message), want); {
			_, _, err := socket.ReadFrom(message)
			testkit.Must(t, err)
		}
	}
	hears("READY=1")
	hears("WATCHDOG=1")
	evenflow(t, "reload", "-c", s.path, fmt.Sprint(s.Process.Pid)).exits(0)
	hears("RELOADING=1\nMONOTONIC_USEC=")
	hears("READY=1")
	s.signal(syscall.SIGTERM)
	hears("STOPPING=1")

	evenflow(t, "reload", "-c", writeFile(t, "bad.toml", config+"bufer = 1"), fmt.Sprint(s.Process.Pid)).exits(1).says("bufer")
	for _, line := range regexp.MustCompile(`(?m)^Exec.*`).FindAllString(string(testkit.ReadFile(t, "../../packaging/evenflow.service")), -1) {
		if !strings.Contains(line, "=/usr/bin/evenflow ") {
			t.Errorf("the package does not depend on what %q runs", line)
		}
	}
	unit := strings.ReplaceAll(string(testkit.ReadFile(t, "../../packaging/evenflow.service")), "/usr/bin/evenflow", os.Args[0])
	if said := command(t, "systemd-analyze", "verify", "--man=no", writeFile(t, "evenflow.service", unit)).start().exits(0).stderr(); strings.Contains(said, "evenflow") {
		t.Error(said)
	}
}

func TestErrorsOfAStreamReachTheLogTheEventsAndTheMetrics(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	s := startService(t, loopTable("a", port, `rate = "2M"`)+loopTable("b", testkit.Port(t), `rate = "2M"`))
	sendService(t, port, func(n int) bool { return n == 50 })
	s.says("Continuity_count_error in the input, on PID 256").says("Continuity_count_error on air, on PID 256")
	_, metrics := s.get("/metrics")
	for _, side := range []string{"input", "output"} {
		if want := fmt.Sprintf("evenflow_ts_%s_errors_total{check=\"Continuity_count_error\",stream=\"a\"} ", side); !strings.Contains(metrics, want) || strings.Contains(metrics, want+"0") {
			t.Errorf("no errors in %s", want)
		}
	}
	for query, want := range map[string]bool{"": true, "?stream=a": true, "?stream=b": false} {
		if _, events := s.get("/api/events" + query); strings.Contains(events, `"kind":"output_error"`) != want || !strings.Contains(events, `"kind":"started"`) {
			t.Errorf("%q gives %s", query, events)
		}
	}
	if status, _ := s.get("/api/events?stream=c"); status != http.StatusNotFound {
		t.Error(status)
	}
}

func TestWriterThatLeavesANamedPipeIsAnAlarmUntilTheNextWrites(t *testing.T) {
	t.Parallel()
	pipe := filepath.Join(t.TempDir(), "pipe")
	testkit.Must(t, syscall.Mkfifo(pipe, 0o600))
	s, b := startService(t, streamTable("a", pipe, testkit.URL("udp", testkit.Port(t)), `rate = "2M"`)), tstest.NewBroadcast(tstest.NewService(1))
	hasAlarm := func(r streamReport) bool { return strings.Contains(fmt.Sprint(r.Alarms), "no_input") }
	testkit.Must(t, os.WriteFile(pipe, b.Frame(nil, 3000), 0o600))
	s.await("a", "alarmed", func(r streamReport) bool { return hasAlarm(r) && r.Received == 0 })
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	testkit.Must(t, err)
	defer writer.Close()
	defer repeat(t, tstest.FrameInterval, func() { _, _ = writer.Write(b.Frame(nil, 3000)) })()
	s.await("a", "well", func(r streamReport) bool { return !hasAlarm(r) && r.State == "good" })
}
