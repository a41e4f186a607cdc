package stream

import (
	"context"
	"errors"
	"fmt"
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
	defer func() {
		if err != nil {
			file.close()
		}
	}()
	virtual := !slices.ContainsFunc(s.outputs, func(o endpoint) bool { return !o.writesAtFullSpeed() })
	if err := s.checkFile(file, virtual); err != nil {
		return err
	}
	outputs, err := openOutputs(s, file, virtual)
	if err != nil {
		return err
	}
	kind := mpegts.Pipe
	if virtual || file.regular() {
		kind = mpegts.File
	}
	shaper, source := newTSShaper(s, kind), newTSSource(file, s.Loop)
	stream.flow = newFlow(shaper, outputs)
	if virtual {
		stream.driver = &simulation{flow: stream.flow, cbr: shaper.cbr, source: source, whole: file.regular(), release: file.close}
		if file.regular() {
			stream.converts = file
		}
		return nil
	}
	var in *feed
	if err = vet(ctx, s, file); err == nil {
		in, err = startFeed(source, shaper.cbr, file.close)
	}
	if err != nil {
		_ = closeOutputs(outputs, false)
		return err
	}
	stream.driver = e.wire(stream, in)
	return nil
}

// checkFile checks the settings that depend on what the input turned out to be.
func (s *setup) checkFile(file *inputFile, virtual bool) error {
	switch {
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

// vet refuses a file that would not play cleanly, before any of it is sent.
func vet(ctx context.Context, s *setup, file *inputFile) error {
	if !file.regular() {
		return nil
	}
	stats, err := tryFile(ctx, *s, file, s.Rate)
	if err != nil {
		return s.inputFault(err)
	}
	return refusal(ctx, s, file, &stats)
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
		return openNetOutput(e)
	}
	file, err := openFileOutput(e, input, s.Force, virtual && input.regular())
	if err != nil || virtual {
		return file, err
	}
	return startSpool(file, s.bitrate), nil
}

func closeOutputs(outputs []output, keep bool) (err error) {
	for _, o := range outputs {
		err = errors.Join(err, o.close(keep))
	}
	return err
}
