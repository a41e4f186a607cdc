package daemon

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"evenflow/internal/config"
	"evenflow/internal/status"
	"evenflow/internal/testkit"
)

// running is a daemon and its config file.
type running struct {
	*Daemon
	t    *testing.T
	path string
}

func table(name string, in, out uint16, more string) string {
	return fmt.Sprintf("[[stream]]\nname = %q\ninput = %q\noutputs = [%q]\nrate = \"1M\"\n%s\n", name, testkit.URL("udp", in), testkit.URL("udp", out), more)
}

func start(t *testing.T, text string) running {
	r := running{t: t, path: filepath.Join(t.TempDir(), "config.toml")}
	testkit.Must(t, os.WriteFile(r.path, []byte(text), 0o600))
	file, err := config.Load(r.path)
	testkit.Must(t, err)
	r.Daemon, err = Start(file, slog.New(slog.DiscardHandler))
	testkit.Must(t, err)
	t.Cleanup(r.Close)
	return r
}

func (r running) reload(text string) error {
	testkit.Must(r.t, os.WriteFile(r.path, []byte(text), 0o600))
	_, err := r.Reload(r.path)
	return err
}

func (r running) await(what string, done func(first status.View) bool) {
	r.t.Helper()
	testkit.Eventually(r.t, what, func() bool { return done(r.Snapshot().Streams[0]) })
}

func TestRenamedStreamKeepsItsQueueAndItsCounts(t *testing.T) {
	port := testkit.Port(t)
	d, receiver, encoder := start(t, table("old", port, port+2, "")), testkit.NewPeer(t, port+2), testkit.NewPeer(t, 0)
	packet := make([]byte, 1000)
	for i := range 20 {
		if encoder.Send(port, packet); i == 10 {
			testkit.Must(t, d.reload(table("new", port, port+2, `latency = "1s"`)))
		}
	}
	for range 20 {
		receiver.Expect(packet)
	}
	d.await("its counts", func(v status.View) bool { return v.Name == "new" && v.Stats.Sent.Datagrams == 20 })
}

func TestStreamTakesAPortThatAnotherGivesUp(t *testing.T) {
	a, b := testkit.Port(t), testkit.Port(t)
	d, receiver := start(t, table("b", b, b+2, "")+table("a", a, a+2, "")), testkit.NewPeer(t, b+2)
	testkit.Must(t, d.reload(table("b", a, b+2, "")+table("a", a+4, a+2, "")))
	d.await("its new input", func(v status.View) bool { return v.Input == testkit.URL("udp", a) })
	testkit.NewPeer(t, 0).Send(a, []byte("x"))
	receiver.Expect([]byte("x"))
}

func TestRefusedReloadChangesNothing(t *testing.T) {
	port := testkit.Port(t)
	good := table("a", port, port+2, "")
	d := start(t, good)
	for _, bad := range []string{table("b", port, port+2, "bufer = 1"), "[engine]\ncpu = 0\n" + table("b", port, port+2, "")} {
		if err, s := d.reload(bad), d.Snapshot(); err == nil || s.ReloadError == nil || s.Streams[0].Name != "a" {
			t.Errorf("%v: %+v", err, s)
		}
	}
	if testkit.Must(t, d.reload(good)); d.Snapshot().ReloadError != nil {
		t.Error("a good reload left the flag set")
	}
}

func TestDrainEndsOnceEveryQueueHasLeft(t *testing.T) {
	port := testkit.Port(t)
	d, receiver := start(t, table("a", port, port+2, "")), testkit.NewPeer(t, port+2)
	packet := make([]byte, 10_000)
	testkit.NewPeer(t, 0).Send(port, packet, packet, packet)
	<-d.Drain()
	receiver.Expect(packet, packet, packet)
}

func TestStreamThatKeepsFailingStaysDownAndItsEventOutlivesEachRun(t *testing.T) {
	port := testkit.Port(t)
	d, encoder := start(t, table("a", port, port+2, "fill = true")), testkit.NewPeer(t, 0)
	var view status.View
	for wasDown, failures := false, uint64(0); failures < 3; time.Sleep(5 * time.Millisecond) {
		encoder.Send(port, []byte("this is not RTP, so it cannot be filled"))
		view = d.Snapshot().Streams[0]
		if wasDown && view.State != status.Down {
			t.Fatalf("it flickers to %s", view.State)
		}
		wasDown = view.State == status.Down
		for _, e := range view.Record.Events(time.Now()) {
			if e.Kind == "down" {
				failures = e.Count
			}
		}
	}
	d.await("its recovery", func(v status.View) bool { return v.State == status.Waiting && len(v.Alarms) == 0 })
	downs := slices.DeleteFunc(view.Record.Events(time.Now()), func(e status.Event) bool { return e.Kind != "down" })
	if len(downs) != 1 || downs[0].Open || downs[0].Count < 3 {
		t.Errorf("%+v", downs)
	}
}

func TestStreamWhoseThreadDoesNotAnswerIsDown(t *testing.T) {
	d := display{view: status.View{State: status.Good, Out: 1}, waiting: 1, asked: time.Now().Add(-2 * unansweredFor)}
	d.refresh(t.Context())
	if v := d.snapshot(); v.State != status.Down || v.Sending() || v.Alarms[0].Kind != "stuck" {
		t.Errorf("%+v", v)
	}
	if d.waiting = 0; d.snapshot().State != status.Good {
		t.Error("it stays down")
	}
}
