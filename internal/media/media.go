// Package media describes the audio and video in an RTP stream, and reads and writes that as SDP.
package media

import (
	"fmt"
	"strings"
)

// Track is one of a stream's two RTP flows. A stream with only one calls it Main, whatever it carries.
type Track uint8

// The tracks.
const (
	Main Track = iota // video, if there is any
	Audio

	Tracks = 2
)

// PortOffset returns how far above an output's port the track is sent.
func (t Track) PortOffset() uint16 { return 2 * uint16(t) }

// Codec is an encoding's name as SDP has it.
type Codec string

// The codecs that browsers play.
const (
	H264 Codec = "H264"
	VP8  Codec = "VP8"
	VP9  Codec = "VP9"
	AV1  Codec = "AV1"
	Opus Codec = "opus"
)

// Codecs lists them.
var Codecs = []Codec{H264, VP8, VP9, AV1, Opus}

// CodecNamed looks up a codec by name, ignoring letter case, and reports whether browsers play it.
func CodecNamed(name string) (Codec, bool) {
	for _, c := range Codecs {
		if strings.EqualFold(strings.ReplaceAll(strings.TrimSpace(name), ".", ""), string(c)) {
			return c, true
		}
	}
	return Codec(name), false
}

// UnmarshalText reads the name of a codec that browsers play.
func (c *Codec) UnmarshalText(text []byte) error {
	codec, ok := CodecNamed(string(text))
	*c = codec
	if !ok && codec != "" {
		return fmt.Errorf("%q is not known: choose h264, vp8, vp9, av1 or opus", text)
	}
	return nil
}

// Format is what one track carries.
type Format struct {
	Codec       Codec
	Video       bool
	PayloadType uint8
	ClockRate   uint32
	Channels    string // as SDP has it, or empty
	Parameters  string // the fmtp line
}

// FormatOf returns the payload type, clock rate and parameters that we use for a codec.
func FormatOf(c Codec) Format {
	switch c {
	case Opus:
		return Format{Codec: c, PayloadType: 111, ClockRate: 48000, Channels: "2"}
	case H264:
		return Format{Codec: c, Video: true, PayloadType: 96, ClockRate: 90000, Parameters: "packetization-mode=1"}
	}
	return Format{Codec: c, Video: true, PayloadType: 96, ClockRate: 90000}
}

// Parameter returns the value of one of the fmtp line's parameters, or "".
func (f Format) Parameter(name string) string {
	for field := range strings.SplitSeq(f.Parameters, ";") {
		if key, value, _ := strings.Cut(field, "="); strings.EqualFold(strings.TrimSpace(key), name) {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
