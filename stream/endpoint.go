package stream

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"evenflow/internal/socket"
	"evenflow/internal/webrtc"
)

type endpointKind int

const (
	network     endpointKind = iota // udp:// or rtp://
	file                            // a path
	standard                        // stdin or stdout
	description                     // an SDP file, as an input
	whip
	whep
)

// endpoint is a parsed input or output.
type endpoint struct {
	text    string
	kind    endpointKind
	address socket.Address // if network
	web     webrtc.Address // if whip or whep
}

var (
	anyScheme = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+]+://`)
	// nearAddress matches what is more likely a mistyped address than a file name.
	nearAddress = regexp.MustCompile(`(?i)^(udp|rtp|whip|whep)[:/]|^[\w.:\[\]@-]*:\d+(\?.*)?$|^\d+$|^\d+(\.\d+){3}$`)
)

func parseEndpoint(text string) (e endpoint, err error) {
	e.text = text
	switch scheme, _, hasScheme := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://"); {
	case hasScheme && (scheme == "whip" || scheme == "whep"):
		e.kind = map[string]endpointKind{"whip": whip, "whep": whep}[scheme]
		e.web, err = webrtc.ParseAddress(text)
	case socket.IsAddress(text):
		e.address, err = socket.Parse(text)
	case text == "-":
		e.kind = standard
	case strings.TrimSpace(text) == "":
		err = errors.New("it is empty: give an address, a file or -")
	case anyScheme.MatchString(text):
		err = errors.New("evenflow does not speak that protocol: use udp://, rtp://, whip:// or whep://, or pipe it through ffmpeg")
	case nearAddress.MatchString(text):
		err = errors.New("that looks like an address: write udp://HOST:PORT or rtp://HOST:PORT, or put ./ before a file's name")
	case strings.EqualFold(filepath.Ext(text), ".sdp"):
		e.kind = description
	default:
		e.kind = file
	}
	return e, err
}

func (e endpoint) sameAs(other endpoint) bool {
	if e.web.Listen != "" {
		return e.web == other.web
	}
	return filepath.Clean(e.text) == filepath.Clean(other.text)
}

// isCapture reports whether an output is to be recorded as a pcap file.
func (e endpoint) isCapture() bool {
	return e.kind == file && slices.Contains([]string{".pcap", ".pcapng", ".cap"}, strings.ToLower(filepath.Ext(strings.TrimSuffix(e.text, ".gz"))))
}
