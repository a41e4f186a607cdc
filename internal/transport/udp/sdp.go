package udp

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/textfile"
	"evenflow/internal/transport"
	"evenflow/rtp"
)

// ParseSDP reads an input that is an SDP file. It listens on the ports that the file describes.
func ParseSDP(path string, _ transport.Options) (transport.Source, error) {
	e := endpoint.Endpoint{Name: path, RTP: true, Input: endpoint.Input{Live: true, Described: true}}
	err := readSDP(path, &e)
	if err != nil {
		e.Listens, e.Formats = nil, nil
		err = &endpoint.UnavailableError{Err: err} // its encoder may be about to write it
	}
	if e.Tracks = len(e.Listens); e.Tracks > 0 && e.Formats[0].PayloadType != rtp.PayloadTypeTS && e.Formats[0].Codec != "MP2T" {
		e.NotTS = "RTP"
	}
	return source{transport.Described{Endpoint: e}}, err
}

func readSDP(path string, e *endpoint.Endpoint) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	sections, err := media.ParseSDP(text)
	for _, section := range sections {
		address, err := endpoint.ParseSocket(section.Address())
		if err != nil {
			return err
		}
		if slices.ContainsFunc(e.Listens, address.Clashes) {
			return errors.New("its two tracks' ports are less than two apart, and RTCP needs the one above each: move the audio")
		}
		e.Listens, e.Formats = append(e.Listens, address), append(e.Formats, section.Format)
	}
	return err
}

// checkSDPOut refuses to write over a file that is not ours to replace.
func checkSDPOut(o transport.Options) error {
	info, err := os.Stat(o.SDPOut)
	if o.SDPOut == "" || err != nil {
		return nil //nolint:nilerr // there is nothing to lose
	}
	if input, err := os.Stat(o.Input.Name); err == nil && os.SameFile(info, input) {
		return &endpoint.SettingError{Key: "sdp_out", Err: fmt.Errorf("%q is the input, which would be destroyed: write to another file", o.SDPOut)}
	}
	if old, err := textfile.Read(o.SDPOut); !o.Force && (err != nil || old != "" && !strings.Contains(old, "\ns=evenflow")) {
		err := fmt.Errorf("%q exists, and evenflow did not write it: choose another name", o.SDPOut)
		return &endpoint.SettingError{Key: "sdp_out", Err: &endpoint.UnavailableError{Err: err}}
	}
	return nil
}

// writeSDP describes an output for a player, once it is known what that carries.
func writeSDP(path string, formats []media.Format, to endpoint.Socket) error {
	if formats == nil {
		return nil
	}
	text, err := media.SDP(formats, to.AddrPort(), to.HopLimit())
	if err != nil {
		return fmt.Errorf("cannot describe the output in %q: %w", path, err)
	}
	// A player that is waiting for the file must not read half of it.
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".part")
	if err = os.WriteFile(temporary, text, 0o666); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return fmt.Errorf("cannot write the SDP file %q: %w", path, errors.Unwrap(err))
	}
	return nil
}
