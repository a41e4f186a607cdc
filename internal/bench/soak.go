//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
	"evenflow/internal/wheptest"
	"evenflow/pacer"
)

const (
	soakStreams = 50
	soakRate    = pacer.Mbps
	// A gauge counts as flat if its peak in the last third of the run is at most soakGrowth times its
	// peak in the middle third.
	soakGrowth = 1.15
)

// soakCommand runs mixed streams while encoders restart, viewers come and go, and the config is reloaded and scraped.
type soakCommand struct {
	Length time.Duration `default:"30m" help:"How long to run."`
}

// soakStream is one of the streams, with its encoder and its receiver.
type soakStream struct {
	path
	settings string
	content  content
	watched  bool

	source  *socket.Socket
	frame   func(emit func([]byte))
	resumes time.Time
	tap     probe.Tap

	sent, received uint64
}

type soak struct {
	streams []*soakStream
	config  string
	status  string
	gauges  [][3]float64 // memory, descriptors and goroutines, once a second
}

func (c *soakCommand) Run() error {
	ws, err := newWorkspace(&options{})
	if err != nil {
		return err
	}
	defer os.RemoveAll(ws.dir)
	s := &soak{config: filepath.Join(ws.dir, "config.toml")}
	for i := range soakStreams {
		port, release, err := probe.ReservePorts()
		if err != nil {
			return err
		}
		defer release.Close()
		each := &soakStream{path: path{soakRate, port, []uint16{port + 2}}, content: sparseVideo}
		switch i % 5 {
		case 0, 1:
			each.content = transportStream
		case 2:
			each.settings = "fill = true"
		case 3:
			each.settings, each.content, each.watched = `codec = "vp8"`, vp8, true
		}
		if each.tap, err = probe.Listen(probe.Loopback(port + 2)); err != nil {
			return err
		}
		s.streams, s.status = append(s.streams, each), fmt.Sprint("127.0.0.1:", port+5)
	}
	if err := s.writeConfig(0); err != nil {
		return err
	}
	daemon, err := start(exec.Command(ws.evenflow, "run", "-c", s.config))
	if err != nil {
		return err
	}
	defer daemon.kill()
	time.Sleep(time.Second)

	ctx, cancel := context.WithTimeout(context.Background(), c.Length)
	defer cancel()
	var churn sync.WaitGroup
	reloads, viewings := 0, 0
	churn.Go(func() {
		for ; sleep(ctx, 3*time.Second) && s.writeConfig(reloads+1) == nil; reloads++ {
			_ = daemon.Process.Signal(syscall.SIGHUP)
		}
	})
	churn.Go(func() { viewings = s.watch(ctx) })
	churn.Go(func() { s.scrape(ctx) })
	restarts := s.play(ctx)
	churn.Wait()
	fmt.Printf("%v with %d encoder restarts, %d viewings, %d reloads and %d scrapes\n", c.Length, restarts, viewings, reloads, len(s.gauges))
	return errors.Join(s.checkGauges(), s.checkCounters())
}

// vp8 is sparseVideo with a VP8 descriptor on each packet.
var vp8 = content{source: func(rate pacer.Bitrate) func(func([]byte)) {
	encoder := probe.NewEncoder(rate/3, 5, 1100)
	return func(emit func([]byte)) {
		start := byte(0x10)
		encoder.Frame(func(packet []byte) {
			packet[12], start = start, 0
			emit(packet)
		})
	}
}}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// writeConfig changes the rate of every seventh stream, and makes every fourth version a broken one.
func (s *soak) writeConfig(version int) error {
	var text strings.Builder
	fmt.Fprintf(&text, "[status]\nlisten = %q\n[link]\nrate = \"100M\"\n", s.status)
	for i, each := range s.streams {
		outputs, rate := fmt.Sprintf("%q", url(each.outs[0])), soakRate
		if each.watched {
			outputs += fmt.Sprintf(`, "whep://%s/live"`, each.web())
		}
		if i%7 == 0 {
			rate += pacer.Bitrate(version%3) * 200 * pacer.Kbps
		}
		fmt.Fprintf(&text, "[[stream]]\nname = \"%d\"\ninput = %q\noutputs = [%s]\nrate = \"%v\"\nprecision = \"eco\"\n%s\n", i, url(each.in), outputs, rate, each.settings)
	}
	if version%4 == 3 {
		text.WriteString("bufer = 1\n")
	}
	if err := os.WriteFile(s.config+".new", []byte(text.String()), 0o644); err != nil {
		return err
	}
	return os.Rename(s.config+".new", s.config)
}

// play runs the encoders and the receivers, and goes on receiving until the outputs have stopped.
func (s *soak) play(ctx context.Context) (restarts int) {
	batch := socket.NewBatch(probe.BatchSize)
	for next, quiet := time.Now(), 0; quiet < 75; next = next.Add(probe.FrameInterval) {
		time.Sleep(time.Until(next))
		quiet++
		for _, each := range s.streams {
			each.tap.Poll(batch, func(socket.Datagram) { each.received, quiet = each.received+1, 0 })
			if each.source != nil && rand.IntN(25*60) == 0 { // about once a minute, restart the encoder on a new port
				each.source.Close()
				each.source, each.resumes = nil, next.Add(rand.N(3*time.Second))
				restarts++
			}
			if each.source == nil && next.After(each.resumes) {
				each.source, _ = socket.Dial(probe.Loopback(each.in))
				each.frame = each.content.source(soakRate)
			}
			if each.source != nil && ctx.Err() == nil {
				each.frame(func(packet []byte) {
					if each.source.Send(timer.Now(), packet, probe.Loopback(each.in).AddrPort()) == nil {
						each.sent++
					}
				})
			}
		}
	}
	return restarts
}

// watch connects one viewer after another to a random stream. Half of them disappear without closing
// their session.
func (s *soak) watch(ctx context.Context) (viewings int) {
	batch := socket.NewBatch(probe.BatchSize)
	for i := 0; ctx.Err() == nil; i++ {
		v, err := wheptest.NewViewer()
		if err != nil {
			continue
		}
		saw := false
		if v.Join("http://"+s.streams[3+5*rand.IntN(soakStreams/5)].web()+"/live") == nil {
			for n := 0; n < 200 && sleep(ctx, probe.PollInterval); n++ {
				v.Poll(batch, func(socket.Datagram) bool { saw = true; return false })
			}
		}
		if saw {
			viewings++
		}
		if i%2 == 0 {
			v.Vanish()
		}
		v.Close()
		sleep(ctx, 100*time.Millisecond)
	}
	return viewings
}

func (s *soak) get(path string) []byte {
	response, err := http.Get("http://" + s.status + path)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return body
}

var gaugeNames = [3]string{"process_resident_memory_bytes", "process_open_fds", "go_goroutines"}

func (s *soak) scrape(ctx context.Context) {
	for sleep(ctx, time.Second) {
		s.get("/api/streams")
		metrics, reading := s.get("/metrics"), [3]float64{}
		for i, name := range gaugeNames {
			if found := regexp.MustCompile(`\n` + name + ` (\S+)`).FindSubmatch(metrics); found != nil {
				reading[i], _ = strconv.ParseFloat(string(found[1]), 64)
			}
		}
		s.gauges = append(s.gauges, reading)
	}
}

func (s *soak) checkGauges() (err error) {
	fmt.Println("\n| highest in each third | first | middle | last |\n|---|--:|--:|--:|")
	for i, name := range gaugeNames {
		var thirds [3]float64
		for n, reading := range s.gauges {
			thirds[3*n/len(s.gauges)] = max(thirds[3*n/len(s.gauges)], reading[i])
		}
		fmt.Printf("| %s | %.0f | %.0f | %.0f |\n", name, thirds[0], thirds[1], thirds[2])
		if thirds[2] > thirds[1]*soakGrowth || slices.Min(thirds[:]) == 0 {
			err = errors.Join(err, fmt.Errorf("%s is not flat", name))
		}
	}
	return err
}

// checkCounters compares the daemon's counters with what was sent to it and received from it.
func (s *soak) checkCounters() error {
	var report struct {
		Streams []struct {
			Received, Sent, Filler, Queued, Unpacked uint64
			Dropped                                  map[string]uint64
		}
	}
	err := json.Unmarshal(s.get("/api/streams"), &report)
	var in, out uint64
	drops := map[string]uint64{}
	for i, reported := range report.Streams {
		accounted := reported.Queued + reported.Unpacked
		if reported.Unpacked == 0 {
			accounted += reported.Sent - reported.Filler
		}
		for cause, n := range reported.Dropped {
			accounted += n
			if n > 0 {
				drops[cause] += n
			}
		}
		each := s.streams[i]
		heard := each.received + each.tap.KernelDrops()
		in, out = in+each.sent, out+heard
		if reported.Received != each.sent || accounted != each.sent || reported.Sent != heard {
			err = errors.Join(err, fmt.Errorf("stream %d was sent %d datagrams and gave %d, but says %+v", i, each.sent, heard, reported))
		}
	}
	fmt.Printf("\n%d datagrams in, %d out; dropped: %v\n", in, out, drops)
	return err
}
