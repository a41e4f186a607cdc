//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
	"evenflow/internal/wheptest"
	"evenflow/pacer"
)

const (
	startTime = 200 * time.Millisecond // for a contender to open its sockets
	warmUp    = time.Second
	drainTime = 2 * time.Second
)

// feeder is one stream's source.
type feeder struct {
	*path
	frame  func(emit func([]byte))
	played time.Duration
	sent   int
}

// receiver is one output's tap, or one viewer.
type receiver struct {
	from     *feeder
	poll     func(batch *socket.Batch, handle func(socket.Datagram))
	spacing  meter.Spacing
	heard    bool
	received int

	unmeasured bool // its datagrams are only counted

	first, last pacer.Time // of the measured datagrams
	bytes       pacer.Size // from the first up to the last
	lastSize    pacer.Size
}

// trial is one contender's run on one workload.
type trial struct {
	workload
	feeders   []*feeder
	receivers []*receiver
	viewers   []*wheptest.Viewer
	processes []*process
	source    *socket.Socket
	batch     *socket.Batch
	waiter    *timer.Waiter
	errors    meter.Durations
	fed       time.Time // when feeding began
	polls     int
	measuring bool
	cleanUps  []func()
}

func (t *trial) addCleanUp(f func()) { t.cleanUps = append(t.cleanUps, f) }

func (ws *workspace) measure(w workload, c contender) (result, error) {
	w.content = *cmp.Or(c.content, &w.content)
	t := &trial{workload: w, batch: socket.NewBatch(probe.BatchSize), errors: meter.NewDurations(meter.Fine)}
	defer func() {
		for _, f := range slices.Backward(t.cleanUps) {
			f()
		}
	}()
	var paths []*path
	for _, rate := range w.rates {
		p, err := t.addStream(rate)
		if err != nil {
			return result{}, err
		}
		paths = append(paths, p)
	}
	from := probe.Loopback(paths[0].in)
	from.BufferSize = 64 << 20 // packets queued in tc count against the sender's socket buffer
	var err error
	if t.source, err = socket.Dial(from); err != nil {
		return result{}, err
	}
	t.addCleanUp(t.source.Close)
	if t.waiter, err = timer.NewWaiter(); err != nil {
		return result{}, err
	}
	t.addCleanUp(t.waiter.Close)
	if c.name == tbf.name {
		t.addCleanUp(func() { _ = run("tc", "qdisc", "del", "dev", "lo", "root") })
	}
	commands, err := c.commands(ws, w, paths)
	if w.busy {
		commands = append(commands, x264())
	}
	for i := 0; i < len(commands) && err == nil; i++ {
		var p *process
		if p, err = start(commands[i]); err == nil {
			t.addCleanUp(p.kill)
			if !w.busy || i < len(commands)-1 {
				t.processes = append(t.processes, p)
			}
		}
	}
	if err != nil {
		return result{}, err
	}
	if c.name == scraped.name {
		t.scrape("http://" + paths[0].web())
	}
	if w.reloads {
		if err := t.reload(ws.config()); err != nil {
			return result{}, err
		}
	}
	return t.run(cmp.Or(w.once, ws.Length), c.fed && !w.silent())
}

// reload changes the size of the last stream's buffer four times a second, once the daemon is running.
func (t *trial) reload(config string) error {
	text, err := os.ReadFile(config)
	var stopped atomic.Bool
	t.addCleanUp(func() { stopped.Store(true) })
	t.receivers[len(t.receivers)-1].unmeasured = true
	go func() {
		time.Sleep(warmUp)
		for i, tick := 0, time.Tick(250*time.Millisecond); !stopped.Load(); i++ {
			if os.WriteFile(config, fmt.Appendf(text, "buffer = \"%dms\"\n", 1100+i%2*100), 0o644) == nil {
				_ = t.processes[0].Process.Signal(syscall.SIGHUP)
			}
			<-tick
		}
	}()
	return err
}

func (t *trial) addStream(rate pacer.Bitrate) (*path, error) {
	port, release, err := probe.ReservePorts()
	if err != nil {
		return nil, err
	}
	t.addCleanUp(func() { _ = release.Close() })
	f := &feeder{path: &path{rate: rate, in: port}}
	t.feeders = append(t.feeders, f)
	for range cmp.Or(t.workload.viewers, t.outputs, 1) {
		r := &receiver{from: f, spacing: meter.Spacing{Errors: t.errors}}
		t.receivers = append(t.receivers, r)
		if t.workload.viewers > 0 {
			v, err := wheptest.NewViewer()
			if err != nil {
				return nil, err
			}
			t.addCleanUp(v.Close)
			t.viewers = append(t.viewers, v)
			// Media is timed and then dropped, so that decrypting it takes no CPU from the contender.
			r.poll = func(b *socket.Batch, handle func(socket.Datagram)) {
				v.Poll(b, func(d socket.Datagram) bool { handle(d); return false })
			}
			continue
		}
		tap, err := probe.Listen(probe.Loopback(0))
		if err != nil {
			return nil, err
		}
		t.addCleanUp(func() {
			if n := tap.KernelDrops(); n > 0 {
				log.Printf("the benchmark's own tap dropped %d datagrams, which the next row counts as lost", n)
			}
			tap.Close()
		})
		r.poll, f.outs = tap.Poll, append(f.outs, tap.Port())
	}
	return f.path, nil
}

func (t *trial) scrape(base string) {
	var stopped atomic.Bool
	t.addCleanUp(func() { stopped.Store(true) })
	go func() {
		for tick := time.Tick(100 * time.Millisecond); !stopped.Load(); <-tick {
			for _, path := range []string{"/metrics", "/healthz", "/api/streams"} {
				if response, err := http.Get(base + path); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					_ = response.Body.Close()
				}
			}
		}
	}()
}

func (t *trial) run(length time.Duration, feed bool) (result, error) {
	t.pump(startTime+time.Duration(len(t.feeders))*2*time.Millisecond, false)
	t.fed = time.Now()
	for _, v := range t.viewers {
		go func() {
			for try := 0; try < 100 && v.Join("http://"+t.feeders[0].web()+"/live") != nil; try++ {
				time.Sleep(100 * time.Millisecond)
			}
		}()
	}
	for limit := time.Now().Add(20 * time.Second); !t.silent() && slices.ContainsFunc(t.receivers, func(r *receiver) bool { return !r.heard }); {
		t.pump(100*time.Millisecond, feed)
		if time.Now().After(limit) {
			return result{}, errors.New("an output stayed silent")
		}
	}
	t.pump(warmUp, feed)

	cpuBefore, began := t.cpuTime(), time.Now()
	t.measuring = true
	t.pump(length, feed)
	t.measuring = false
	r := result{cpu: 100 * float64(t.cpuTime()-cpuBefore) / float64(time.Since(began)), lost: math.NaN(), errors: t.errors}
	for _, p := range t.processes {
		if !p.running() {
			return r, fmt.Errorf("it ended early: %s", &p.log)
		}
		r.memory += float64(p.peakMemory()) / 1e6
	}
	if len(t.processes) == 0 {
		r.cpu, r.memory = math.NaN(), math.NaN()
	}
	if feed && len(t.viewers) == 0 {
		for limit := time.Now().Add(drainTime); t.missing() > 0 && time.Now().Before(limit); {
			t.pump(probe.PollInterval, false)
		}
		r.lost = float64(t.missing())
	}
	t.summarise(&r)
	return r, nil
}

func (t *trial) missing() (n int) {
	for _, r := range t.receivers {
		n += r.from.sent - r.received
	}
	return n
}

func (t *trial) cpuTime() (total time.Duration) {
	for _, p := range t.processes {
		total += p.cpuTime()
	}
	return total
}

// pump feeds the inputs and polls the taps for a while, all on this one goroutine.
func (t *trial) pump(length time.Duration, feed bool) {
	for end := time.Now().Add(length); time.Now().Before(end); t.sleepUntilPoll() {
		for i, f := range t.feeders {
			if feed {
				t.feed(f, probe.FrameInterval*time.Duration(i)/time.Duration(len(t.feeders)))
			}
		}
		t.poll()
	}
}

// sleepUntilPoll sleeps on the current thread until the next poll. time.Sleep would involve two other
// threads in each wake-up, and the kernel might run either on the contender's core.
func (t *trial) sleepUntilPoll() {
	for range 3 { // each short enough to be hidden from Go's scheduler
		timer.Yield()
		now := timer.Now()
		t.waiter.Wait(now, now.Add(probe.PollInterval/3))
	}
	timer.Yield()
}

// poll reads the taps or, if there are very many, the next mostPolled of them.
func (t *trial) poll() {
	const mostPolled = 200
	for range min(len(t.receivers), mostPolled) {
		r := t.receivers[t.polls%len(t.receivers)]
		t.polls++
		r.poll(t.batch, func(d socket.Datagram) {
			r.heard = true
			r.received += t.content.count(d.Data)
			if t.measuring && !r.unmeasured {
				r.observe(d)
			}
		})
	}
}

func (t *trial) feed(f *feeder, phase time.Duration) {
	const pollEvery = 1000 // datagrams, so that a long burst does not overflow the tap
	elapsed, to := time.Since(t.fed)-phase, probe.Loopback(f.in).AddrPort()
	if f.frame == nil {
		f.frame = t.content.source(f.rate)
	}
	for burst := 1; f.played < elapsed+min(elapsed, t.content.headStart); f.played += probe.FrameInterval {
		f.frame(func(packet []byte) {
			if t.source.Send(timer.Now(), packet, to) == nil {
				f.sent += t.content.count(packet)
			}
			burst++
			if burst%pollEvery == 0 {
				t.poll()
			}
		})
	}
}

func (r *receiver) observe(d socket.Datagram) {
	if r.first == 0 {
		r.first = d.Arrived
	}
	r.bytes += r.lastSize
	r.last, r.lastSize = d.Arrived, pacer.Size(len(d.Data))
	r.spacing.Observe(d.Arrived, r.from.rate.Rate().TimeFor(r.lastSize))
}

func (t *trial) summarise(r *result) {
	var clumped int64
	var ideal, actual time.Duration
	for _, each := range t.receivers {
		clumped += each.spacing.Clumped
		ideal += each.from.rate.Rate().TimeFor(each.bytes)
		actual += each.last.Sub(each.first)
	}
	gaps := t.errors.Percentiles()
	for i, d := range []time.Duration{gaps.P50, gaps.P90, gaps.P99, gaps.P999} {
		r.gapError[i] = d.Seconds() * 1e6
		if gaps.Count == 0 {
			r.gapError[i] = math.NaN()
		}
	}
	r.clumped = 100 * float64(clumped) / float64(gaps.Count)
	r.ppm = 1e6 * float64(ideal-actual) / float64(actual)
}
