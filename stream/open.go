package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/internal/timer"
)

// open opens a stream's input and outputs, and picks its shaper and driver.
func (s *Stream) open(ctx context.Context) (err error) {
	s.keyFrames = func() {}
	switch s.setup.input.kind {
	case network, description:
		err = s.openNetwork()
	case whip:
		err = s.openPublisher()
	default:
		err = s.openFile(ctx)
	}
	if err == nil && s.setup.formats != nil {
		s.setFormats(s.setup.formats)
	}
	return err
}

func (s *Stream) openNetwork() (err error) {
	var sockets []*netInput
	defer func() {
		if err != nil {
			for _, in := range sockets {
				in.close()
			}
		}
	}()
	for t, address := range s.setup.listens {
		in, err := openNetInput(s.setup, address, track(t))
		if err != nil {
			return s.setup.inputFault(err)
		}
		sockets = append(sockets, in)
	}
	s.inputInterface, _ = s.setup.input.address.InterfaceIndex()
	if s.outputs, err = s.openOutputs(s.setup, nil); err != nil {
		return err
	}
	w := s.wire(newShaper(s.setup, timer.Now()))
	for _, in := range sockets {
		if w.inputs = append(w.inputs, in); in.address.RTP {
			in.rtcp = newRTCPRelay(w, in.track, in)
			s.flow.rtcp = append(s.flow.rtcp, in.rtcp)
		}
	}
	return nil
}

// wire puts the stream's flow on a pacing thread.
func (s *Stream) wire(shaper shaper) *wiring {
	s.flow = newFlow(s.setup, shaper, s.outputs.inOrder(s.setup))
	w := newWiring(s.engine.threadFor(s.setup), s.flow)
	s.driver = w
	return w
}

// play opens the outputs, and feeds them from a source in real time. release closes the source.
func (s *Stream) play(from source, shaper shaper, cbr *mpegts.Shaper, release func()) (err error) {
	if s.outputs, err = s.openOutputs(s.setup, nil); err != nil {
		return err
	}
	in, err := startFeed(from, cbr, release)
	if err != nil {
		_ = s.outputs.close(false)
		return err
	}
	s.wire(shaper).inputs = []input{in}
	return nil
}

func (s *Stream) openFile(ctx context.Context) (err error) {
	setup := s.setup
	if s.file, err = openInputFile(setup.input); err != nil {
		return setup.inputFault(err)
	}
	defer func() {
		if err != nil {
			s.file.close()
		}
	}()
	s.virtual = !slices.ContainsFunc(setup.outputs, func(o endpoint) bool { return !o.writesAtFullSpeed() })
	s.whole = s.virtual && s.file.regular()
	if err := setup.checkFile(ctx, s.file, s.virtual); err != nil {
		return err
	}
	if !s.virtual {
		return s.playFile(ctx)
	}
	if s.outputs, err = s.openOutputs(setup, nil); err != nil {
		return err
	}
	run, err := setup.newSimulation(s.file, s.outputs.inOrder(setup))
	if err != nil {
		_ = s.outputs.close(false)
		return setup.inputFault(err)
	}
	s.flow, s.driver, s.converts = run.flow, run, s.whole && run.cbr != nil
	return nil
}

// checkFile checks the settings that depend on what the input turned out to be.
func (s *setup) checkFile(ctx context.Context, file *inputFile, virtual bool) error {
	switch isCapture := file.holdsCapture(); {
	case isCapture && s.Loop:
		s.faultf("loop", "a capture's sequence numbers would repeat: leave it out")
	case isCapture:
		return s.chooseFlow(ctx, file)
	case s.Flow != "":
		s.faultf("flow", "it chooses among the flows of a capture file, which %q is not: leave it out", s.Input)
	case s.Mode == Packets:
		s.faultf("mode", "a file or pipe has no datagrams to keep as they are: leave out the mode, or use rate 'source' to change no byte")
	case s.Fill && !s.hasViewers():
		s.faultf("fill", "%q: %w", s.Input, errFillOnTS)
	case s.bitrate < mpegts.MinRate:
		s.faultRateForTS()
	case s.Loop && !file.regular():
		s.faultf("loop", "a pipe cannot be read twice: name the file, or use ffmpeg's -stream_loop -1")
	case s.Loop && virtual:
		s.faultf("loop", "repeating a file into a file at full speed would fill the disk: leave it out")
	}
	return errors.Join(s.faults...)
}

// playFile plays a file or pipe in real time. A transport stream file that
// would not play cleanly is refused before any of it is sent.
func (s *Stream) playFile(ctx context.Context) error {
	setup, kind := s.setup, mpegts.Pipe
	if s.file.regular() && !s.file.holdsCapture() {
		kind = mpegts.File
		if err := vet(ctx, *setup, s.file); err != nil {
			return err
		}
	}
	from, shaper, cbr, err := setup.readFile(s.file, kind, timer.Now())
	if err != nil {
		return setup.inputFault(err)
	}
	return s.play(from, shaper, cbr, s.file.close)
}

func vet(ctx context.Context, s setup, file *inputFile) error {
	stats, err := simulate(ctx, s, file, nil)
	return refusal(ctx, s, file, &stats, err)
}

func (s *setup) inputFault(err error) error {
	if err == mpegts.ErrNotTS { //nolint:errorlint // a wrapped one has its remedy already
		err = fmt.Errorf("%w: if ffmpeg writes it, add `-f mpegts`", err)
	}
	return fmt.Errorf("input %q: %w", s.Input, err)
}
