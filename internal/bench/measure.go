//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/probe"
	"evenflow/internal/timer"
	"evenflow/internal/udp"
	"evenflow/pacer"
)

const (
	startTime = 300 * time.Millisecond // for a contender to open its sockets
	warmUp    = 1500 * time.Millisecond
	drainTime = 1200 * time.Millisecond
)

// lane is one stream's source and tap.
type lane struct {
	path
	frame          func(emit func([]byte))
	played         time.Duration
	tap            probe.Tap
	spacing        meter.Spacing
	sent, received int
	heard          bool

	first, last pacer.Time // of the measured datagrams
	bytes       pacer.Size // from the first up to the last
	lastSize    pacer.Size
}

// trial is one contender's run on one piece of work.
type trial struct {
	work
	lanes     []*lane
	processes []*process
	source    *udp.Socket
	batch     *udp.Batch
	fed       time.Time // when feeding began
}

func (l *lab) measure(w work, c contender) (result, error) {
	t := &trial{work: w, batch: udp.NewBatch(probe.BatchSize)}
	errors := meter.NewDurations(meter.Fine)
	var paths []path
	for range w.streams {
		port, release, err := probe.ReservePorts()
		if err != nil {
			return result{}, err
		}
		defer release.Close()
		tap, err := probe.Listen(probe.Loopback(port + 2))
		if err != nil {
			return result{}, err
		}
		defer tap.Close()
		paths = append(paths, path{port, port + 2})
		t.lanes = append(t.lanes, &lane{
			path: paths[len(paths)-1], tap: tap, spacing: meter.Spacing{Errors: errors},
		})
	}
	var err error
	if t.source, err = udp.Dial(probe.Loopback(paths[0].in), 0); err != nil {
		return result{}, err
	}
	defer t.source.Close()
	commands, err := c.commands(l, w, paths)
	if err != nil {
		return result{}, err
	}
	for _, command := range commands {
		p, err := start(command)
		if err != nil {
			return result{}, err
		}
		defer p.kill()
		t.processes = append(t.processes, p)
	}
	return t.run(l.Length, c.fed && !w.silent())
}

func (t *trial) run(length time.Duration, feed bool) (result, error) {
	t.pump(startTime, false, false)
	t.fed = time.Now()
	t.pump(warmUp, feed, false)
	for limit := time.Now().Add(time.Minute); !t.silent() && time.Now().Before(limit) && t.anyUnheard(); {
		t.pump(warmUp, feed, false)
	}
	cpuBefore, began := t.cpuTime(), time.Now()
	t.pump(length, feed, true)
	r := result{cpu: 100 * float64(t.cpuTime()-cpuBefore) / float64(time.Since(began)), lost: math.NaN()}
	for _, p := range t.processes {
		if !p.running() {
			return r, fmt.Errorf("it ended early: %s", &p.log)
		}
		r.memory += float64(p.peakMemory()) / 1e6
	}
	if feed {
		t.pump(drainTime, false, false)
		r.lost = 0
		for _, l := range t.lanes {
			r.lost += float64(l.sent - l.received)
		}
	}
	t.summarise(&r)
	return r, nil
}

func (t *trial) anyUnheard() bool {
	return slices.ContainsFunc(t.lanes, func(l *lane) bool { return !l.heard })
}

func (t *trial) cpuTime() (total time.Duration) {
	for _, p := range t.processes {
		total += p.cpuTime()
	}
	return total
}

// pump feeds the inputs and polls the taps for a while, all on this one goroutine.
func (t *trial) pump(length time.Duration, feed, measure bool) {
	rate := t.rate.Rate()
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(probe.PollInterval) {
		for i, l := range t.lanes {
			if feed {
				t.feed(l, probe.FrameInterval*time.Duration(i)/time.Duration(len(t.lanes)))
			}
			l.tap.Poll(t.batch, func(d udp.Datagram) {
				l.heard = true
				if l.received += t.content.count(d.Data); measure {
					l.observe(d, rate)
				}
			})
		}
	}
}

func (t *trial) feed(l *lane, phase time.Duration) {
	elapsed := time.Since(t.fed) - phase
	to := probe.Loopback(l.in).AddrPort()
	if l.frame == nil {
		l.frame = t.content.source(t.rate)
	}
	for ; l.played < elapsed+min(elapsed, t.content.headStart); l.played += probe.FrameInterval {
		l.frame(func(packet []byte) {
			if t.source.Send(timer.Now(), packet, to) == nil {
				l.sent += t.content.count(packet)
			}
		})
	}
}

func (l *lane) observe(d udp.Datagram, rate pacer.Rate) {
	if l.first == 0 {
		l.first = d.Arrived
	}
	l.bytes += l.lastSize
	l.last, l.lastSize = d.Arrived, pacer.Size(len(d.Data))
	l.spacing.Observe(d.Arrived, rate.TimeFor(l.lastSize))
}

func (t *trial) summarise(r *result) {
	var clumped int64
	var ideal, actual time.Duration
	for _, l := range t.lanes {
		clumped += l.spacing.Clumped
		ideal += t.rate.Rate().TimeFor(l.bytes)
		actual += l.last.Sub(l.first)
	}
	gaps := t.lanes[0].spacing.Errors.Percentiles() // the lanes share one histogram
	for i, d := range []time.Duration{gaps.P50, gaps.P90, gaps.P99, gaps.P999} {
		if r.gapError[i] = d.Seconds() * 1e6; gaps.Count == 0 {
			r.gapError[i] = math.NaN()
		}
	}
	r.clumped = 100 * float64(clumped) / float64(gaps.Count)
	r.ppm = 1e6 * float64(ideal-actual) / float64(actual)
}
