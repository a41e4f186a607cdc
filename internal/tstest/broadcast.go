package tstest

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// Stream types, for a Service and its extra streams.
const (
	MPEG2Video  = 0x02
	MPEGAudio   = 0x03
	PrivateData = 0x06
	H264        = 0x1b
	SCTE35      = 0x86
)

const (
	audioFrameSize  = 384 // layer II at 128 kb/s and 48 kHz
	audioFrameTicks = Second * 24 / 1000
	gopFrames       = 25
)

// Service is a programme of video and MPEG audio, multiplexed much as ffmpeg does: each frame in one
// lump, and audio in long PES packets as far ahead as the video. Change its fields to make it misbehave.
type Service struct {
	Number                     uint16
	PMTPID, VideoPID, AudioPID uint16 // it has no video if VideoPID is 0
	VideoType                  byte
	// Extra are more entries of the PMT, and Descriptors are the programme's own.
	Extra       []Listing
	Descriptors []byte
	Version     byte

	// Clock is the PCR at the next frame. The time stamps are Margin ahead of it.
	Clock, Margin int64
	// PCRError is added to the next PCR alone.
	PCRError int64
	// AudioFrames is how many go in a PES packet.
	AudioFrames int
	// MPEG2Buffer is the vbv_buffer_size in bytes.
	MPEG2Buffer int
	Scrambled   bool

	frames  int
	pending int64 // the audio that is yet to be sent, in ticks
}

// Listing is a stream in a PMT.
type Listing struct {
	Type        byte
	PID         uint16
	Descriptors []byte
}

// NewService returns a well-behaved service whose PIDs follow from its number.
func NewService(number uint16) *Service {
	return &Service{
		Number: number, PMTPID: 0x1000 + number, VideoPID: 0x100 * number, AudioPID: 0x100*number + 1, VideoType: H264,
		Clock: 1000 * Second * int64(number), Margin: Second * 7 / 10, AudioFrames: 7, MPEG2Buffer: 229_376,
	}
}

// Broadcast multiplexes services, a frame's time at each call.
type Broadcast struct {
	Services []*Service
	// TableEvery is the number of frames between PATs and PMTs. At 0 there are none.
	TableEvery int

	frames   int
	counters map[uint16]byte
	serial   uint32
}

// NewBroadcast returns a multiplex of the given services.
func NewBroadcast(services ...*Service) *Broadcast {
	return &Broadcast{Services: services, TableEvery: 3, counters: map[uint16]byte{}}
}

// Frame appends the next 40 ms to out. sizes are those of each service's video frame, in bytes; the last is repeated.
func (b *Broadcast) Frame(out []byte, sizes ...int) []byte {
	if b.TableEvery > 0 && b.frames%b.TableEvery == 0 {
		out = b.Tables(out)
	}
	b.frames++
	for i, s := range b.Services {
		pcr := pcrField(s.Clock + s.PCRError)
		s.PCRError = 0
		if s.VideoPID != 0 {
			out = b.packets(out, s.VideoPID, pcr, s.Scrambled, PES(0xe0, s.Clock+s.Margin, b.picture(s, sizes[min(i, len(sizes)-1)])))
			pcr = nil
		}
		if s.pending += frameTicks; s.AudioPID != 0 && s.pending >= int64(s.AudioFrames)*audioFrameTicks {
			stamp := s.Clock + frameTicks + s.Margin - s.pending
			count := s.pending / audioFrameTicks
			s.pending -= count * audioFrameTicks
			frame := append([]byte{0xff, 0xfd, 0x84, 0x04}, b.content(audioFrameSize-4)...)
			out = b.packets(out, s.AudioPID, pcr, s.Scrambled, PES(0xc0, stamp, bytes.Repeat(frame, int(count))))
		}
		s.frames++
		s.Clock += frameTicks
	}
	return out
}

// picture returns an access unit of about the given size: H.264 at level 3, or MPEG-2 at main level.
func (b *Broadcast) picture(s *Service, size int) []byte {
	key := s.frames%gopFrames == 0
	head := "\x00\x00\x00\x01\x09\xf0"
	switch units := s.MPEG2Buffer / 2048; {
	case s.VideoType == MPEG2Video && key:
		head = "\x00\x00\x01\xb3\x2d\x02\x40\x33\xff\xff" + string([]byte{0xe0 | byte(units>>5), byte(units << 3)}) + "\x00\x00\x01\xb5\x14\x8a\x00\x01\x00\x00\x00\x00\x01\x00"
	case s.VideoType == MPEG2Video:
		head = "\x00\x00\x01\x00"
	case key:
		head += "\x00\x00\x00\x01\x67\x42\xc0\x1e\xda\x02\x80\xf6\x40"
	}
	return append([]byte(head+"\x00\x00\x01\x41"), b.content(size)...)
}

// content returns bytes that are like no others, and hold no start code or sync word.
func (b *Broadcast) content(size int) []byte {
	b.serial++
	mark := []byte{0x80 | byte(b.serial>>18&0x3f), 0x80 | byte(b.serial>>12&0x3f), 0x80 | byte(b.serial>>6&0x3f), 0x80 | byte(b.serial&0x3f), 0x55}
	return bytes.Repeat(mark, size/len(mark)+1)[:size]
}

// Tables appends the PAT and each PMT to out.
func (b *Broadcast) Tables(out []byte) []byte {
	var pat []byte
	for _, s := range b.Services {
		pat = binary.BigEndian.AppendUint32(pat, uint32(s.Number)<<16|0xe000|uint32(s.PMTPID))
	}
	out = b.Section(out, 0, Section(0, 1, 0, pat))
	for _, s := range b.Services {
		pcrPID := s.VideoPID
		if pcrPID == 0 {
			pcrPID = s.AudioPID
		}
		pmt := append(binary.BigEndian.AppendUint32(nil, (0xe000|uint32(pcrPID))<<16|0xf000|uint32(len(s.Descriptors))), s.Descriptors...)
		for _, l := range append([]Listing{{Type: s.VideoType, PID: s.VideoPID}, {Type: MPEGAudio, PID: s.AudioPID}}, s.Extra...) {
			if l.PID != 0 {
				pmt = append(binary.BigEndian.AppendUint32(append(pmt, l.Type), (0xe000|uint32(l.PID))<<16|0xf000|uint32(len(l.Descriptors))), l.Descriptors...)
			}
		}
		out = b.Section(out, s.PMTPID, Section(2, s.Number, s.Version, pmt))
	}
	return out
}

// Section returns a table of one section.
func Section(table byte, extension uint16, version byte, body []byte) []byte {
	s := binary.BigEndian.AppendUint32([]byte{table}, (0xb000|uint32(len(body)+9))<<16|uint32(extension))
	s = append(append(s, 0xc1|version<<1, 0, 0), body...)
	return binary.BigEndian.AppendUint32(s, checksum(s))
}

// Section appends the packets of a section to out.
func (b *Broadcast) Section(out []byte, pid uint16, section []byte) []byte {
	payload := append([]byte{0}, section...)
	return b.packets(out, pid, nil, false, append(payload, stuffing[:183-len(section)%184]...))
}

// PES returns a PES packet with a PTS. As in ffmpeg, one of video does not give its length.
func PES(streamID byte, stamp int64, data []byte) []byte {
	pes := append(pesHeader(stamp), data...)
	if pes[3] = streamID; streamID != 0xe0 {
		binary.BigEndian.PutUint16(pes[4:], uint16(len(pes)-6))
	}
	return pes
}

// PES appends the packets of a PES packet to out.
func (b *Broadcast) PES(out []byte, pid uint16, pes []byte) []byte {
	return b.packets(out, pid, nil, false, pes)
}

// packets appends a unit's packets, of which the first has the given adaptation field, and the last is padded.
func (b *Broadcast) packets(out []byte, pid uint16, field []byte, scrambled bool, unit []byte) []byte {
	for start := uint16(0x4000); len(unit) > 0; start, field = 0, nil {
		size := min(len(unit), packetSize-4-len(field))
		if padding := packetSize - 4 - len(field) - size; padding > 0 {
			if field == nil {
				field = []byte{0, 0}[:min(padding, 2)]
			}
			field = slices.Concat(field, stuffing[:packetSize-4-size-len(field)])
			field[0] = byte(len(field) - 1)
		}
		control := 0x10 | b.counters[pid]%16
		if field != nil {
			control |= 0x20
		}
		if scrambled {
			control |= 0x80
		}
		b.counters[pid]++
		out = append(append(append(out, 0x47, byte((start|pid)>>8), byte(pid), control), field...), unit[:size]...)
		unit = unit[size:]
	}
	return out
}
