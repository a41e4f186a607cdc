package main

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"

	"golang.org/x/term"

	"evenflow/internal/endpoint"
	"evenflow/internal/scheme"
	"evenflow/internal/settings"
	"evenflow/internal/status"
	"evenflow/stream"
)

type relayCommand struct {
	stream.Config
	stream.EngineOptions
}

func (relayCommand) Help() string {
	return `Queues what arrives at the input, and sends it to every output evenly spaced at the rate.
A transport stream is filled with nulls to exactly the rate, and its PCRs are restamped.
Ctrl-C sends what is queued and exits; a second Ctrl-C exits at once.

Examples:

  evenflow relay rtp://:5004 rtp://127.0.0.1:7000 --rate 8M
  ffmpeg -i movie.mp4 -c copy -f mpegts - | evenflow relay - udp://127.0.0.1:7000 --rate 8M
  evenflow relay 'exec:ffmpeg -i movie.mp4 -c copy -f mpegts -' udp://127.0.0.1:7000 --rate 8M --loop
  evenflow relay in.ts out.ts --rate 8M
  evenflow relay input.sdp whep://127.0.0.1:8889/live --rate 4M
  evenflow relay whip://127.0.0.1:8889/cam rtp://127.0.0.1:7000 --rate 4M --sdp-out cam.sdp
  evenflow relay capture.pcap paced.pcap --rate 4M --flow 5004
  evenflow relay udp://@239.1.1.1:5000 udp://127.0.0.1:7000 udp://[::1]:7002 --rate 20M
  evenflow relay udp://:5000 'udp://239.1.1.2:5000?iface=eth1&ttl=4&dscp=34' --rate 8M

Address options: iface, localaddr, localport, sources, ttl, dscp, tos, pkt_size, buffer_size.`
}

func (c *relayCommand) Run() error {
	if err := c.checkArguments(); err != nil {
		return err
	}
	signals, hangups := interrupts(endingSignals...), make(chan os.Signal, 1)
	for _, s := range hangup() {
		signal.Notify(hangups, s)
	}
	engine, err := stream.NewEngine(c.EngineOptions)
	if err != nil {
		return err
	}
	defer engine.Close()
	starting, started := untilInterrupted()
	s, err := engine.Start(starting, c.Config)
	started()
	if err != nil {
		return c.explain(err)
	}

	reported := make(chan struct{})
	go func() {
		defer close(reported)
		slog.Info("relaying", "input", scheme.Name(c.Input), "outputs", strings.Join(scheme.Names(c.Outputs), " "), "rate", c.Rate)
		status.Follow(s, slog.Default(), os.Stderr)
	}()
	defer lastWords(func() { <-reported })

	for ending := false; !ending; {
		select {
		case <-s.Done():
			return s.Wait()
		case <-signals:
			ending = true
		case <-hangups:
			ending = !c.records(s) || hadTerminal && !onTerminal()
		}
	}
	s.Drain()
	go slog.Info("draining: interrupt again to stop at once")
	select {
	case <-s.Done():
		return s.Wait()
	case <-signals:
		s.Stop()
		return errors.New("stopped before the bucket had drained")
	}
}

func onTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

var hadTerminal = onTerminal()

// records reports whether a stream is recorded as it happens. To such a stream SIGHUP
// means that the file was rotated, which the recording notices by itself.
func (c *relayCommand) records(s *stream.Stream) bool {
	checked, _ := settings.New(c.Config)
	converts := s.Stats().Virtual && isRegular(c.Input)
	return !converts && slices.ContainsFunc(checked.Outputs, func(o endpoint.Endpoint) bool { return o.FullSpeed })
}
