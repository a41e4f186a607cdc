package monitor

import (
	"cmp"
	"fmt"
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/psi"
)

// Programme is what a PAT and a PMT say of one programme.
type Programme struct {
	Number uint16     `json:"number"`
	PMTPID mpegts.PID `json:"pmt_pid"`
	// PCRPID is nil if the programme has no PCR, or its PMT has not come.
	PCRPID  *mpegts.PID `json:"pcr_pid"`
	Streams []Stream    `json:"streams"`
}

// Stream is an entry of a PMT.
type Stream struct {
	PID   mpegts.PID `json:"pid"`
	Codec string     `json:"codec"`
}

// Usage is what one PID has carried.
type Usage struct {
	Stream
	// Programme is the last to have listed it, or 0.
	Programme uint16
	Packets   int64
}

// Usage returns each PID that has had a packet or been in a programme, in order.
func (m *Monitor) Usage() (all []Usage) {
	for _, tr := range m.tracks {
		if tr.packets > 0 || tr.programme != 0 {
			all = append(all, Usage{Stream{tr.pid, cmp.Or(tr.codec, "unlisted "+tr.checker.Kind().String())}, tr.programme, tr.packets})
		}
	}
	if m.Nulls > 0 {
		all = append(all, Usage{Stream{mpegts.NullPID, "nulls"}, 0, m.Nulls})
	}
	slices.SortFunc(all, func(a, b Usage) int { return cmp.Compare(a.PID, b.PID) })
	return all
}

func describe(p *programme) Programme {
	described := Programme{Number: p.Number, PMTPID: p.PMTPID, Streams: []Stream{}}
	if pid := p.PCRPID; pid != mpegts.NullPID {
		described.PCRPID = &pid
	}
	for i := range p.Streams {
		described.Streams = append(described.Streams, Stream{p.Streams[i].PID, codecOf(&p.Streams[i])})
	}
	return described
}

// Names by stream_type (13818-1, table 2-34; ATSC A/53; SCTE 35), by DVB's descriptors, and by format_identifier.
var (
	codecByStreamType = map[uint8]string{
		0x01: "MPEG-1 video", 0x02: "MPEG-2 video", 0x03: "MPEG audio", 0x04: "MPEG audio", 0x05: "private sections",
		0x0b: "DSM-CC", 0x0c: "DSM-CC", 0x0d: "DSM-CC", 0x0f: "AAC", 0x10: "MPEG-4 video", 0x11: "AAC (LATM)", 0x15: "metadata",
		0x1b: "H.264", 0x1c: "MPEG-4 audio", 0x21: "JPEG 2000", 0x24: "HEVC", 0x2d: "MPEG-H audio", 0x32: "JPEG XS", 0x33: "VVC",
		0x81: "AC-3", 0x86: "SCTE-35", 0x87: "E-AC-3", 0xd1: "Dirac", 0xea: "VC-1",
	}
	codecByDescriptor = map[uint8]string{0x56: "teletext", 0x59: "DVB subtitles", 0x6a: "AC-3", 0x7a: "E-AC-3", 0x7b: "DTS"}
	codecByFormat     = map[string]string{
		"AC-3": "AC-3", "EAC3": "E-AC-3", "Opus": "Opus", "BSSD": "SMPTE 302M", "DTS1": "DTS", "DTS2": "DTS", "DTS3": "DTS", "AV01": "AV1", "KLVA": "KLV",
	}
)

func codecOf(s *psi.Stream) string {
	if codec := psi.Identify(s, codecByStreamType, codecByDescriptor, codecByFormat); codec != "" {
		return codec
	}
	return fmt.Sprintf("stream type 0x%02X", s.Type)
}
