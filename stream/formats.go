package stream

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"evenflow/internal/media"
)

// setFormats tells the viewers and the SDP file what the input carries.
func (s *Stream) setFormats(formats []media.Format) {
	s.mu.Lock()
	s.formats = formats
	viewers := viewersAmong(s.outputs.inOrder(s.setup))
	s.mu.Unlock()
	for _, v := range viewers {
		v.sink.describe(formats)
	}
	s.noteFault(s.describe())
}

// describe writes the SDP file for the first rtp:// output, once it is known what that carries.
func (s *Stream) describe() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := s.setup.SDPOut
	if path == "" || s.formats == nil {
		return nil
	}
	to := s.setup.outputs[slices.IndexFunc(s.setup.outputs, func(e endpoint) bool { return e.address.RTP })].address
	text, err := media.SDP(s.formats, to.AddrPort(), to.TTL)
	// A player that is waiting for the file must not read half of it.
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".part")
	if err == nil {
		err = os.WriteFile(temporary, text, 0o666)
	}
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		return fmt.Errorf("cannot write the SDP file %q: %w", path, errors.Unwrap(err))
	}
	return nil
}
