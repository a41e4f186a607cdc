package stream

import (
	"errors"
	"os"
	"slices"
	"strings"

	"evenflow/internal/capture"
	"evenflow/internal/media"
	"evenflow/internal/socket"
	"evenflow/internal/textfile"
)

func (s *setup) checkAddresses() {
	var inputOK bool
	s.input, inputOK = s.parse("input", s.Input)
	if s.checkInputOptions(); inputOK {
		s.checkInput()
	}
	if len(s.Outputs) == 0 || len(s.Outputs) > MaxOutputs {
		s.faultf("outputs", "there are %d: give from 1 to %d", len(s.Outputs), MaxOutputs)
		return
	}
	for _, text := range s.Outputs {
		output, ok := s.parse("outputs", text)
		switch to := output.address; {
		case !ok:
			continue
		case output.kind == whip || output.kind == description:
			s.faultf("outputs", "%q can only be an input: viewers use whep://, and sdp-out writes an SDP file", text)
		case output.kind == whep && output.web == s.input.web:
			s.faultf("outputs", "%q has the input's path: give viewers another", text)
		case s.tracks() > 1 && to.Port > 65532:
			s.faultf("outputs", "%q leaves no room for the audio, which goes two ports up: choose a lower port", text)
		case slices.ContainsFunc(s.outputs, func(e endpoint) bool {
			return e.sameAs(output) || anyPair(s.sends(e), s.sends(output), socket.Address.SameDestination)
		}):
			s.faultf("outputs", "%q is given twice, or shares a port with another (rtp:// also uses the port above, and audio the next two): leave one out", text)
		case output.kind != network:
		case !to.Host.IsValid() || to.Host.IsUnspecified():
			s.faultf("outputs", "%q names no host to send to: write one, such as 127.0.0.1:%d", text, to.Port)
		case len(to.Sources) > 0:
			s.faultf("outputs", "%q has a source filter, which is for inputs: leave it out", text)
		case anyPair(s.sends(output), s.listens, socket.Address.Feeds):
			s.faultf("outputs", "%q loops back to the input %q: choose another port (rtp:// also uses the port above)", text, s.Input)
		}
		s.outputs = append(s.outputs, output)
	}
}

func (s *setup) checkInputOptions() {
	a := s.input.address
	for _, name := range a.Options {
		unicast := a.Host.IsValid() && !a.Host.IsUnspecified() && !a.Host.IsMulticast()
		if name == "pkt_size" || name == "ttl" || name == "dscp" || name == "localaddr" && unicast {
			s.notef("%q: ignoring %s, which means nothing on this input", s.Input, name)
		}
	}
	var err error
	if s.filter, err = capture.ParseFilter(s.Flow); err == nil && s.Flow != "" && s.input.kind != file && s.input.kind != standard {
		err = errors.New("it chooses among the flows of a capture file: leave it out")
	}
	s.fault("flow", err)
	s.recording.inRTP = a.RTP
}

func (s *setup) parse(key, text string) (endpoint, bool) {
	e, err := parseEndpoint(text)
	if err != nil {
		if e.kind == whip || e.kind == whep {
			text = text[:strings.Index(text, "://")+3] // the rest may hold a token
		}
		s.faultf(key, "%q: %w", text, err)
	} else if len(e.address.Needless) > 0 {
		s.notef("%q: ignoring %s, which evenflow does not need", text, strings.Join(e.address.Needless, ", "))
	}
	return e, err == nil
}

// checkInput finds the addresses to listen on.
func (s *setup) checkInput() {
	switch s.input.kind {
	case network:
		s.listens = []socket.Address{s.input.address}
	case whep:
		s.faultf("input", "%q: whep:// is for viewers, so it is an output: publishers use whip://", s.Input)
	case description:
		if err := s.readDescription(); err != nil {
			s.faultf("input", "%q: %w", s.Input, err)
		}
	}
}

func (s *setup) readDescription() error {
	text, err := textfile.Read(s.Input)
	if err != nil {
		return err
	}
	sections, err := media.ParseSDP(text)
	for _, section := range sections {
		address, err := socket.Parse(section.Address())
		if err != nil {
			return err
		}
		if slices.ContainsFunc(s.listens, address.Clashes) {
			return errors.New("its two tracks' ports are less than two apart, and RTCP needs the one above each: move the audio")
		}
		s.listens, s.formats = append(s.listens, address), append(s.formats, section.Format)
	}
	return err
}

// sends returns the address of each track that a network output sends.
func (s *setup) sends(e endpoint) (addresses []socket.Address) {
	for t := range track(s.tracks()) {
		if e.kind == network {
			addresses = append(addresses, e.address.Above(t.PortOffset()))
		}
	}
	return addresses
}

func anyPair[T any](xs, ys []T, related func(x, y T) bool) bool {
	return slices.ContainsFunc(xs, func(x T) bool { return slices.ContainsFunc(ys, func(y T) bool { return related(x, y) }) })
}

func (s *setup) checkSDPOut() {
	if s.SDPOut == "" {
		return
	}
	old, err := textfile.Read(s.SDPOut)
	_, missing := os.Stat(s.SDPOut)
	switch {
	case !slices.ContainsFunc(s.outputs, func(e endpoint) bool { return e.address.RTP }):
		s.faultf("sdp_out", "it describes an rtp:// output, and there is none: add one, or leave it out")
	case s.input.kind != description && s.input.kind != whip:
		s.faultf("sdp_out", "it needs an SDP file or whip:// as the input: use the encoder's SDP file or, for a transport stream, give the player the rtp:// address itself")
	case s.input.kind == description && sameFile(s.SDPOut, s.Input):
		s.faultf("sdp_out", "%q is the input, which would be destroyed: write to another file", s.SDPOut)
	case missing == nil && !s.Force && (err != nil || old != "" && !strings.Contains(old, "\ns=evenflow")):
		s.faultf("sdp_out", "%q exists, and evenflow did not write it: add --force to overwrite it", s.SDPOut)
	}
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}
