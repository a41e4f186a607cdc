// Package scheme is the table of protocols. It is the only code that asks what kind of address a text is.
package scheme

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"evenflow/internal/endpoint"
	"evenflow/internal/transport"
	"evenflow/internal/transport/exec"
	"evenflow/internal/transport/file"
	"evenflow/internal/transport/pcap"
	"evenflow/internal/transport/udp"
	"evenflow/internal/transport/whep"
	"evenflow/internal/transport/whip"
)

// row is one kind of address. A parser that is nil stands for the error in refusal.
type row struct {
	matches func(text string) bool
	input   func(text string, o transport.Options) (transport.Source, error)
	output  func(text string, o transport.Options) (transport.Destination, error)
	refusal string
	isPath  bool
	// name hides the text's secrets, if endpoint.Redact would not.
	name func(text string) string
}

const unknownProtocol = "evenflow does not speak that protocol: use udp://, rtp://, whip:// or whep://, or pipe it through ffmpeg"

var (
	fileInput  = file.Input(pcap.Format{}, file.TS{})
	fileOutput = file.Output(pcap.Format{}, file.TS{})
)

// table is tried in order.
var table = []row{
	{matches: like(`^\s*(udp|rtp)://`), input: udp.ParseInput, output: udp.ParseOutput},
	{matches: like(`^\s*whip://`), input: whip.ParseInput, refusal: "whip:// is for a publisher, so it is an input: viewers use whep://"},
	{matches: like(`^\s*whep://`), output: whep.ParseOutput, refusal: "whep:// is for viewers, so it is an output: publishers use whip://"},
	{matches: like(`^\s*exec:`), input: exec.ParseInput, name: exec.Name, refusal: "a command can only be an input: to feed one, write to - and pipe that into it"},
	{matches: like(`^-$`), input: fileInput, output: fileOutput},

	{matches: like(`^\s*$`), refusal: "it is empty: give an address, a file or -"},
	{matches: like(`^\s*((rtsp|rtmp|http)s?|rist)://`), input: adviseFFmpeg, refusal: unknownProtocol},
	{matches: like(`^\s*[a-z][a-z0-9+]+://`), refusal: unknownProtocol},
	{
		matches: like(`^\s*["']exec:|^\s*ffmpeg\s+-|\s\S*://`), name: firstWord,
		refusal: "that looks like a command: as an input it must start with exec:, and with no quote before that",
	},
	{
		matches: like(`^(udp|rtp|whip|whep)[:/]|^[\w.:\[\]@-]*:\d+([?#].*)?$|^\d+$|^\d+(\.\d+){3}$`),
		refusal: "that looks like an address: write udp://HOST:PORT or rtp://HOST:PORT, or put ./ before a file's name",
	},

	{matches: like(`\.sdp$`), input: udp.ParseSDP, refusal: "an SDP file can only be an input: sdp-out writes one", isPath: true},
	{matches: like(``), input: fileInput, output: fileOutput, isPath: true},
}

func like(pattern string) func(string) bool { return regexp.MustCompile("(?i)" + pattern).MatchString }

func firstWord(text string) string { return endpoint.RedactWithin(strings.Fields(text)[0]) + " ..." }

func find(text string) *row {
	i := 0
	for !table[i].matches(text) { // the last matches all
		i++
	}
	return &table[i]
}

// Input parses an input. If the error is an endpoint.UnavailableError, the source describes what it can.
func Input(text string, o transport.Options) (transport.Source, error) {
	r := find(text)
	if r.input == nil {
		return nil, errors.New(r.refusal)
	}
	return r.input(text, o)
}

// Output parses an output. If the error is an endpoint.UnavailableError, the destination describes what it can.
func Output(text string, o transport.Options) (transport.Destination, error) {
	r := find(text)
	if r.output == nil {
		return nil, errors.New(r.refusal)
	}
	return r.output(text, o)
}

// Name returns an input's or an output's text without secrets.
func Name(text string) string {
	switch r := find(text); {
	case r.isPath:
		return text
	case r.name != nil:
		return r.name(text)
	}
	return endpoint.Redact(text)
}

// Names is Name for each of a list.
func Names(texts []string) (names []string) {
	for _, text := range texts {
		names = append(names, Name(text))
	}
	return names
}

// InputIn returns an input as it is meant in a file in the given folder.
func InputIn(folder, text string) string {
	if !find(text).isPath || filepath.IsAbs(text) || folder == "." {
		return text
	}
	return filepath.Join(folder, text)
}

// OutputIn is InputIn for an output, whose name may depend on the time. The folder's may not.
func OutputIn(folder, text string) string { return InputIn(file.Literal(folder), text) }
