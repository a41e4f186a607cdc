// Package tstest makes transport streams and judges them, for tests and the
// benchmark. It shares no code with package mpegts.
package tstest

import (
	"bytes"
	"encoding/binary"
	"time"
)

const (
	// FrameInterval is the time between a programme's frames.
	FrameInterval = 40 * time.Millisecond
	// Second is a second of the 27 MHz clock.
	Second = 27_000_000
	// Wrap is where that clock returns to zero.
	Wrap = 300 << 33

	packetSize = 188
	frameTicks = Second / 25
)

// Programme makes the packets of one video stream with no tables, a frame at a time. Change its
// fields between frames to make it misbehave.
type Programme struct {
	PID uint16
	// PCRPID, if set, carries the PCRs in packets of their own.
	PCRPID uint16
	// PCREvery is the number of frames between PCRs. At 0 there are none.
	PCREvery int
	// Clock is the PCR at the next frame, and Margin is how far the DTS is ahead of it.
	Clock, Margin int64
	// PPM is how fast the clock runs.
	PPM float64
	// Flag sets the discontinuity indicator on the next PCR.
	Flag      bool
	Scrambled bool

	frames  int
	drift   float64
	counter byte
	serial  uint64
}

// NewProgramme returns a well-behaved programme with a margin of half a second.
func NewProgramme(pid uint16) *Programme {
	return &Programme{PID: pid, PCREvery: 2, Clock: 1000 * Second, Margin: Second / 2}
}

// Frame appends a frame of so many packets to out.
func (p *Programme) Frame(out []byte, packets int) []byte {
	var field []byte
	if p.PCREvery > 0 && p.frames%p.PCREvery == 0 {
		if field = pcrField(p.Clock); p.Flag {
			field[1], p.Flag = field[1]|0x80, false
		}
		if p.PCRPID != 0 {
			out = appendPacket(out, p.PCRPID, 0x20, append([]byte{183}, field[1:]...))
			field = nil
		}
	}
	for i := range packets {
		pid, control := p.PID, 0x10|p.counter%16
		var memory [packetSize]byte
		body := memory[:0]
		if i == 0 {
			pid |= 0x4000
			if field != nil {
				control |= 0x20
			}
			body = append(append(body, field...), pesHeader(p.Clock+p.Margin)...)
		}
		if p.Scrambled {
			control |= 0x80
		}
		p.counter++
		p.serial++
		out = appendPacket(out, pid, control, binary.BigEndian.AppendUint64(body, p.serial))
	}
	p.frames++
	p.drift += frameTicks * p.PPM / 1e6
	p.Clock += frameTicks + int64(p.drift)
	p.drift -= float64(int64(p.drift))
	return out
}

func pcrField(clock int64) []byte {
	pcr := uint64((clock%Wrap + Wrap) % Wrap)
	return binary.BigEndian.AppendUint64(nil, 7<<56|0x10<<48|pcr/300<<15|0x3f<<9|pcr%300)
}

func pesHeader(stamp int64) []byte {
	t := (stamp%Wrap + Wrap) % Wrap / 300
	return []byte{0, 0, 1, 0xe0, 0, 0, 0x80, 0x80, 5, byte(0x21 | t>>29&0x0e), byte(t >> 22), byte(t>>14 | 1), byte(t >> 7), byte(t<<1 | 1)}
}

var stuffing = bytes.Repeat([]byte{0xff}, packetSize)

func appendPacket(out []byte, pid uint16, control byte, body []byte) []byte {
	out = append(append(out, 0x47, byte(pid>>8), byte(pid), control), body...)
	return append(out, stuffing[4+len(body):]...)
}

// Nulls appends null packets to out.
func Nulls(out []byte, count int) []byte {
	for range count {
		out = appendPacket(out, 0x1fff, 0x10, nil)
	}
	return out
}
