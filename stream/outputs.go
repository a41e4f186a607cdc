package stream

import (
	"errors"
	"fmt"
)

// opened is what one of a config's outputs became: an output for each track, or one for all.
type opened struct {
	outputs []output
	device  int // the index of the interface that it names, or 0
}

// outputSet is a stream's open outputs, by their text in its config.
type outputSet map[string]*opened

// openOutputs opens a setup's outputs, but for those that are open already.
func (s *Stream) openOutputs(next *setup, already outputSet) (outputSet, error) {
	set, fresh := outputSet{}, outputSet{}
	for _, e := range next.outputs {
		if o := already[e.text]; o != nil && !o.stale(e.address) {
			set[e.text] = o
			continue
		}
		o, err := s.openOutput(next, e)
		if set[e.text], fresh[e.text] = o, o; err != nil {
			_ = fresh.close(false)
			return nil, fmt.Errorf("output %q: %w", e.text, err)
		}
	}
	return set, nil
}

func (s *Stream) openOutput(next *setup, e endpoint) (*opened, error) {
	o := &opened{}
	switch e.kind {
	case network:
		o.device, _ = e.address.InterfaceIndex()
		for t := range track(next.tracks()) {
			socket, err := openNetOutput(next, e, t)
			if err != nil {
				return o, err
			}
			o.outputs = append(o.outputs, socket)
		}
	case whep:
		viewers, err := openViewersOutput(s.engine.browsers, next, e, s.keyFrames)
		if err != nil {
			return o, err
		}
		o.outputs = append(o.outputs, viewers)
	default:
		file, err := openFileOutput(e, s.file, next, s.whole)
		if err != nil {
			return o, err
		}
		if e.isCapture() {
			file.recording = next.recording.on(s.virtual)
		}
		if s.virtual {
			file.behind = &writeBehind{}
			o.outputs = append(o.outputs, file)
		} else {
			o.outputs = append(o.outputs, startSpool(file, file.stats.Address, next.bitrate))
		}
	}
	return o, nil
}

func (set outputSet) inOrder(s *setup) (list []output) {
	for _, e := range s.outputs {
		list = append(list, set[e.text].outputs...)
	}
	return list
}

func (set outputSet) close(keep bool) (err error) {
	for _, o := range set {
		for _, each := range o.outputs {
			err = errors.Join(err, each.close(keep))
		}
	}
	return err
}
