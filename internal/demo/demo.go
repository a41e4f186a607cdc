// Package demo sends a bursty source through a real relay over loopback, and
// shows what a receiver would see with and without it.
package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/timer"
	"evenflow/internal/udp"
	"evenflow/pacer"
	"evenflow/stream"
)

const (
	rate       = 8 * pacer.Mbps
	packetSize = 1200
	keyFrame   = 5 // times the mean frame
)

// Run runs the source for the given time, and writes the comparison to out.
func Run(out io.Writer, length time.Duration) error {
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
	source, err := udp.Dial(input, 0)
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
	relay, err := engine.Start(context.Background(), config)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Sending %v of bursty video through\n\n    evenflow relay %s %s --rate %v\n\n", length, config.Input, config.Outputs[0], rate)

	play(relay, length, func(packet []byte) {
		// A failed send shows as a missing packet in the figures.
		_ = source.Send(timer.Now(), packet, direct.AddrPort())
		_ = source.Send(timer.Now(), packet, input.AddrPort())
	}, before, after)
	show(out, before, after, relay.Stats())
	return nil
}

// play runs the source, then drains the relay, polling both sides all the while.
func play(relay *stream.Stream, length time.Duration, send func([]byte), sides ...*side) {
	encoder := probe.NewEncoder(rate, keyFrame, packetSize)
	batch := udp.NewBatch(probe.BatchSize)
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
		if time.Since(start) > length {
			relay.Drain()
		}
		for _, s := range sides {
			s.tap.Poll(batch, s.observe)
		}
	}
}
