package tstd

import (
	"bytes"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// longestHeader is how much of a sequence header or parameter set is read.
const longestHeader = 1024

// startCodeSize is that of the prefix, 00 00 01.
const startCodeSize = 3

// videoFramer finds a video stream's access units and sequence headers, by their start codes.
type videoFramer struct {
	// window is the payload being read, after the last bytes of the one before, where a start code may have begun.
	window     [startCodeSize + mpegts.PacketSize]byte
	inPicture  bool // the present access unit has its picture, so the next delimiter ends it
	delimited  bool // the stream has shown that it marks its access units
	collecting bool
	header     []byte // being collected
	last       []byte // the last one that was read
}

// Roles of a start code.
const (
	opens      = 1 << iota // it can only be at the start of an access unit
	isPicture              // each access unit has one
	isSequence             // it gives the buffer's size
	extends                // it goes with a sequence header before it
)

// roleOf takes the byte after a start code. In a transport stream, every H.264 and HEVC access unit must have a delimiter.
func roleOf(kind Kind, code byte) int {
	const (
		mpeg2Picture, mpeg2Sequence, mpeg2Extension, mpeg2Group = 0x00, 0xb3, 0xb5, 0xb8
		h264SPS, h264Delimiter                                  = 7, 9
		hevcSPS, hevcDelimiter                                  = 33, 35
	)
	switch {
	case kind == H264 && code&0x9f == h264Delimiter, kind == HEVC && code == hevcDelimiter<<1, kind == MPEG2Video && code == mpeg2Picture:
		return opens | isPicture
	case kind == H264 && code&0x9f == h264SPS, kind == HEVC && code == hevcSPS<<1:
		return isSequence
	case kind != MPEG2Video:
		return 0
	case code == mpeg2Sequence:
		return opens | isSequence
	case code == mpeg2Group:
		return opens
	case code == mpeg2Extension:
		return extends
	}
	return 0
}

// startVideoPES starts a frame if the PES packet does, as nearly all do.
func (s *Stream) startVideoPES(data []byte) {
	v := &s.video
	code := bytes.TrimLeft(data, "\x00")
	aligned := len(data)-len(code) >= 2 && len(code) >= 2 && code[0] == 1 && roleOf(s.kind, code[1])&opens != 0
	if aligned || s.stamped && !v.delimited {
		v.inPicture = false
		s.startFrame(s.pesAt)
	}
}

// scanVideo reads the end of the newest packet's payload.
func (s *Stream) scanVideo(data []byte) {
	v := &s.video
	b := v.window[:startCodeSize+copy(v.window[startCodeSize:], data)]
	collected := startCodeSize
	for at, i := 0, indexStartCode(b); i >= 0; i = indexStartCode(b[at:]) {
		start := at + i
		at = start + startCodeSize
		role := roleOf(s.kind, b[at])
		if v.collecting && role&extends == 0 {
			v.collect(b[collected:at])
			s.readHeader()
		}
		if role&opens != 0 && v.inPicture {
			v.inPicture = false
			s.startFrame(s.bytes - pacer.Size(len(b)-start))
		}
		if role&isPicture != 0 {
			v.inPicture, v.delimited = true, true
		}
		if role&isSequence != 0 {
			v.collecting, v.header, collected = true, v.header[:0], at
		}
	}
	v.collect(b[collected:])
	copy(b, b[len(b)-startCodeSize:])
}

// readHeader takes the limits from the header that has been collected, unless it only repeats the last.
func (s *Stream) readHeader() {
	v := &s.video
	v.collecting = false
	if bytes.Equal(v.header, v.last) {
		return
	}
	v.header, v.last = v.last, v.header
	read := readMPEG2Sequence
	switch s.kind {
	case H264:
		read = readH264SPS
	case HEVC:
		read = readHEVCSPS
	}
	if a, ok := read(v.last); ok {
		s.declare(a)
	}
}

// indexStartCode returns where the first start code with a byte after it is, or -1.
func indexStartCode(b []byte) int {
	for from := 2; from < len(b)-1; from += 3 {
		i := bytes.IndexByte(b[from:len(b)-1], 1)
		if i < 0 {
			break
		}
		if from += i; b[from-1]|b[from-2] == 0 {
			return from - 2
		}
	}
	return -1
}

func (v *videoFramer) collect(b []byte) {
	if v.collecting {
		v.header = append(v.header, b[:min(len(b), longestHeader-len(v.header))]...)
	}
}
