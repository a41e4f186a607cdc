package stream

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"evenflow/internal/engine"
	"evenflow/internal/mpegts"
	"evenflow/internal/timer"
)

// open opens a stream's input and outputs, and picks its shaper and driver.
func (e *Engine) open(ctx context.Context, s *setup) (stream *Stream, err error) {
	stream = &Stream{setup: s}
	if s.input.kind == network {
		err = e.openNetwork(stream)
	} else {
		err = e.openFile(ctx, stream)
	}
	return stream, err
}

func (e *Engine) openNetwork(stream *Stream) error {
	s := stream.setup
	in, err := openNetInput(s)
	if err != nil {
		return s.inputFault(err)
	}
	outputs, err := openOutputs(s, nil, false)
	if err != nil {
		in.close()
		return err
	}
	stream.flow = newFlow(newShaper(s, timer.Now()), outputs)
	if s.input.address.RTP {
		stream.flow.rtcp = newRTCPRelay(stream.flow, in, s.bitrate)
	}
	stream.driver = e.wire(stream, in)
	return nil
}

func (e *Engine) openFile(ctx context.Context, stream *Stream) (err error) {
	s := stream.setup
	file, err := openInputFile(s.input)
	if err != nil {
		return s.inputFault(err)
	}
	var outputs []output
	defer func() {
		if err != nil {
			file.close()
			_ = closeOutputs(outputs, false)
		}
	}()
	virtual := !slices.ContainsFunc(s.outputs, func(o endpoint) bool { return !o.writesAtFullSpeed() })
	if err := s.checkFile(ctx, file, virtual); err != nil {
		return err
	}
	if outputs, err = openOutputs(s, file, virtual); err != nil {
		return err
	}
	if !virtual {
		return e.playFile(ctx, stream, file, outputs)
	}
	run, err := s.newSimulation(file, outputs)
	stream.flow, stream.driver, stream.whole = run.flow, run, run.whole
	if run.whole && run.cbr != nil {
		stream.converts = file
	}
	return err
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
func (e *Engine) playFile(ctx context.Context, stream *Stream, file *inputFile, outputs []output) error {
	s, kind := stream.setup, mpegts.Pipe
	if file.regular() && !file.holdsCapture() {
		kind = mpegts.File
		stats, err := simulate(ctx, *s, file, nil)
		if err == nil {
			err = refusal(ctx, *s, file, &stats)
		}
		if err != nil {
			return err
		}
		debug.FreeOSMemory() // the trial's read-ahead
	}
	from, shaper, cbr, err := s.readFile(file, kind, timer.Now())
	if err != nil {
		return s.inputFault(err)
	}
	in, err := startFeed(from, cbr, file.close)
	if err == nil {
		stream.flow = newFlow(shaper, outputs)
		stream.driver = e.wire(stream, in)
	}
	return err
}

func (s *setup) inputFault(err error) error {
	if err == mpegts.ErrNotTS { //nolint:errorlint // a wrapped one has its remedy already
		err = fmt.Errorf("%w: if ffmpeg writes it, add `-f mpegts`", err)
	}
	return fmt.Errorf("input %q: %w", s.Input, err)
}

func (e *Engine) wire(stream *Stream, in input) *wiring {
	return &wiring{
		thread: e.thread, batch: e.batch, flow: stream.flow, input: in,
		slot: engine.Slot{Flow: stream.flow, Precision: timer.Precision(stream.setup.Precision)},
	}
}

func openOutputs(s *setup, input *inputFile, virtual bool) (outputs []output, err error) {
	for _, e := range s.outputs {
		o, err := openOutput(s, e, input, virtual)
		if err != nil {
			_ = closeOutputs(outputs, false)
			return nil, fmt.Errorf("output %q: %w", e.text, err)
		}
		outputs = append(outputs, o)
	}
	return outputs, nil
}

func openOutput(s *setup, e endpoint, input *inputFile, virtual bool) (output, error) {
	if e.kind == network {
		return openNetOutput(s, e)
	}
	file, err := openFileOutput(e, input, s.Force, virtual && input.regular())
	if err != nil {
		return nil, err
	}
	if e.isCapture() {
		file.recording = s.recording.on(virtual)
	}
	if virtual {
		file.behind = &writeBehind{}
		return file, nil
	}
	return startSpool(file, s.bitrate), nil
}

func closeOutputs(outputs []output, keep bool) (err error) {
	for _, o := range outputs {
		err = errors.Join(err, o.close(keep))
	}
	return err
}
