// Package demo sends a bursty source through a real relay over loopback, and
// shows what a receiver would see with and without it.
package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/status"
	"evenflow/internal/timer"
	"evenflow/pacer"
	"evenflow/stream"
)

const (
	rate       = 8 * pacer.Mbps
	packetSize = 1200
	keyFrame   = 5 // times the mean frame
)

// Run runs the source for the given time or until ctx ends, and writes the
// comparison to out. If withPage is set, it serves the status page meanwhile.
func Run(ctx context.Context, out io.Writer, length time.Duration, withPage bool) error {
	if length < time.Second || length > time.Hour {
		return &stream.ConfigError{Key: "duration", Err: fmt.Errorf("%v is out of range: choose from 1s to 1h", length)}
	}
	port, release, err := probe.ReservePorts()
	if err != nil {
		return err
	}
	defer release.Close()
	input, direct, paced := probe.Loopback(port), probe.Loopback(port+2), probe.Loopback(port+4)

	before, err := listen(direct)
	if err != nil {
		return err
	}
	defer before.tap.Close()
	after, err := listen(paced)
	if err != nil {
		return err
	}
	defer after.tap.Close()
	source, err := socket.Dial(input)
	if err != nil {
		return err
	}
	defer source.Close()

	engine, err := stream.NewEngine(stream.EngineOptions{})
	if err != nil {
		return err
	}
	defer engine.Close()
	config := stream.Defaults()
	config.Input, config.Outputs, config.Rate = "rtp://"+input.AddrPort().String(), []string{"rtp://" + paced.AddrPort().String()}, stream.Rate(rate)
	relay, err := engine.Start(ctx, config)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Sending %v of bursty video through\n\n    evenflow relay %s %s --rate %v\n\n", length, config.Input, config.Outputs[0], rate)

	if withPage {
		address := probe.Loopback(port + 6).AddrPort().String()
		server, err := status.Serve(address, watch(relay, config))
		if err != nil {
			return err
		}
		defer server.Close()
		fmt.Fprintf(out, "The status page is at http://%s/. Ctrl-C ends the demo.\n\n", address)
	}

	play(ctx, relay, length, func(packet []byte) {
		// A failed send shows as a missing packet in the figures.
		_ = source.Send(timer.Now(), packet, direct.AddrPort())
		_ = source.Send(timer.Now(), packet, input.AddrPort())
	}, before, after)
	show(out, before, after, relay.Stats())
	return nil
}

// watch updates the status page's view of the relay every second until the relay ends, and returns a
// function that reads it.
func watch(relay *stream.Stream, config stream.Config) func() status.Snapshot {
	var mu sync.Mutex
	view := status.NewView("demo", &config)
	go func() {
		w := status.Watch{Journal: status.Journal{Log: slog.New(slog.DiscardHandler)}}
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
			case <-relay.Done():
				return
			}
			mu.Lock()
			w.Update(&view, relay.Stats())
			mu.Unlock()
		}
	}()
	return func() status.Snapshot {
		mu.Lock()
		defer mu.Unlock()
		return status.Snapshot{Alive: true, Streams: []status.View{view}}
	}
}

// play runs the source, then drains the relay, polling both sides all the while.
func play(ctx context.Context, relay *stream.Stream, length time.Duration, send func([]byte), sides ...*side) {
	encoder := probe.NewEncoder(rate, keyFrame, packetSize)
	batch := socket.NewBatch(probe.BatchSize)
	poll := time.NewTicker(probe.PollInterval)
	defer poll.Stop()
	start, played := time.Now(), time.Duration(0)
	for ended := false; !ended; {
		select {
		case <-poll.C:
		case <-relay.Done():
			ended = true
		}
		for ; played < min(time.Since(start), length); played += probe.FrameInterval {
			encoder.Frame(send)
		}
		if time.Since(start) > length || ctx.Err() != nil {
			length = 0
			relay.Drain()
		}
		for _, s := range sides {
			s.tap.Poll(batch, s.observe)
		}
	}
}
