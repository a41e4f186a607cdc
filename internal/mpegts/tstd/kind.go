// Package tstd models the buffers of the transport stream system target decoder, the T-STD
// (ISO/IEC 13818-1, 2.4.2). A hardware decoder need have no more than those.
//
// A PID's packets enter a transport buffer of 512 bytes, which leaks at a fixed rate into the stream's main
// buffer. Each frame leaves that at its decoding time. So each packet has a [Window]: it must not come before
// there is room for it, nor after its frame is decoded. A [Stream] works those out, and a [TransportBuffer]
// keeps packets far enough apart.
package tstd

import (
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/psi"
)

// Kind is what a PID carries, as far as the decoder's buffers depend on it.
type Kind uint8

// The kinds.
const (
	Data               Kind = iota // nothing is known of its buffers
	SystemTable                    // PAT, CAT or PMT
	ServiceInformation             // DVB's tables
	Teletext
	Subtitles // DVB's
	Audio     // MPEG audio, AAC, AC-3 or E-AC-3, which are told apart by their sync words
	ATSCAudio // AC-3 or E-AC-3 as ATSC signals them, with smaller buffers than DVB's
	OtherAudio
	MPEG2Video
	H264
	HEVC
	OtherVideo
)

// IsVideo reports whether k is any kind of video.
func (k Kind) IsVideo() bool { return k >= MPEG2Video }

// IsMedia reports whether k is any kind of audio or video.
func (k Kind) IsMedia() bool { return k >= Audio }

// HasFrames reports whether k comes in PES packets with decoding times.
func (k Kind) HasFrames() bool { return k >= Teletext }

func (k Kind) String() string {
	return [...]string{
		"data", "table", "service information", "teletext", "subtitles", "audio", "AC-3 audio", "audio", "MPEG-2 video", "H.264 video", "HEVC video", "video",
	}[k]
}

var (
	kindByStreamType = map[uint8]Kind{
		0x01: MPEG2Video, 0x02: MPEG2Video, 0x1b: H264, 0x24: HEVC,
		0x03: Audio, 0x04: Audio, 0x0f: Audio, 0x11: Audio, 0x81: ATSCAudio, 0x87: ATSCAudio,
		0x1c: OtherAudio, 0x2d: OtherAudio, 0xd1: OtherVideo, 0xea: OtherVideo, // MPEG-4 and MPEG-H audio; Dirac and VC-1
	}
	// DVB marks private streams with descriptors (EN 300 468, 6.1).
	kindByDescriptor = map[uint8]Kind{0x6a: Audio, 0x7a: Audio, 0x7b: OtherAudio, 0x56: Teletext, 0x59: Subtitles}
	// Others have a registration_descriptor.
	kindByFormat = map[string]Kind{
		"AC-3": Audio, "EAC3": Audio, "Opus": OtherAudio, "BSSD": OtherAudio, "DTS1": OtherAudio, "DTS2": OtherAudio, "DTS3": OtherAudio,
		"AV01": OtherVideo,
	}
)

// KindOf returns the kind of a stream in a PMT.
func KindOf(s *psi.Stream) Kind {
	return psi.Identify(s, kindByStreamType, kindByDescriptor, kindByFormat)
}

// Guess returns the kind of a stream that no PMT explains, from a packet that starts a PES packet.
func Guess(p *mpegts.Packet) Kind {
	pes, ok := p.PES()
	if !ok {
		return Data
	}
	starts := func(prefix string) bool {
		return len(pes.Data) >= len(prefix) && string(pes.Data[:len(prefix)]) == prefix
	}
	switch {
	case pes.IsVideo():
		return OtherVideo
	case pes.IsAudio(), starts("\x0b\x77"):
		return Audio
	case pes.IsExtended():
		return OtherAudio
	}
	return Data
}
