//go:build linux

package main

import (
	"slices"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

// content is what a relay is fed. With no source, it is fed nothing.
type content struct {
	// source returns a function that emits the next frame's datagrams.
	source func(rate pacer.Bitrate) func(emit func([]byte))
	// count returns how many of the source's packets a datagram holds.
	count func(datagram []byte) int
	// The source runs at twice its speed until it is headStart ahead.
	headStart time.Duration
}

func (w work) silent() bool { return w.content.source == nil }

// video is RTP at exactly the rate, and far enough ahead that some is always waiting.
func video(sizes ...int) content {
	return content{
		source:    func(rate pacer.Bitrate) func(func([]byte)) { return probe.NewEncoder(rate, 1, sizes...).Frame },
		count:     func([]byte) int { return 1 },
		headStart: 400 * time.Millisecond,
	}
}

// transportStream is variable, at about three quarters of the rate, with key frames five times the others.
var transportStream = content{
	source: func(rate pacer.Bitrate) func(func([]byte)) {
		programme, frames := tstest.NewProgramme(256), 0
		var data []byte
		return func(emit func([]byte)) {
			packets := int(rate.Rate().SizeIn(probe.FrameInterval)) / 188 * 65 / 100
			if frames++; frames%probe.GroupLength == 0 {
				packets *= 5
			}
			data = programme.Frame(data[:0], packets)
			for datagram := range slices.Chunk(data, packetSize) {
				emit(datagram)
			}
		}
	},
	count: func(datagram []byte) (n int) {
		for p := range slices.Chunk(datagram, 188) {
			if len(p) == 188 && p[1]&0x1f == 1 && p[2] == 0 && p[3]&0x10 != 0 { // PID 256, with payload
				n++
			}
		}
		return n
	},
}
