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
	fill      bool
}

func (w workload) silent() bool { return w.content.source == nil }

// video is RTP at exactly the rate, and far enough ahead that some is always waiting.
func video(sizes ...int) content {
	return content{
		source:    func(rate pacer.Bitrate) func(func([]byte)) { return probe.NewEncoder(rate, 1, sizes...).Frame },
		count:     func([]byte) int { return 1 },
		headStart: 400 * time.Millisecond,
	}
}

// sparseVideo is RTP at three quarters of the rate, with key frames. The relay pads it up to the rate.
var sparseVideo = content{
	source: func(rate pacer.Bitrate) func(func([]byte)) { return probe.NewEncoder(rate*3/4, 5, packetSize).Frame },
	fill:   true,
	count:  func(datagram []byte) int { return int(^datagram[0] >> 5 & 1) }, // filler has the padding bit
}

// h264 is H.264 with key frames, in slices that each fit one WebRTC packet. With SRTP's overhead it is
// just over the rate, so that a viewer always has packets queued.
var h264 = content{
	source: func(rate pacer.Bitrate) func(func([]byte)) {
		encoder, frames := probe.NewEncoder(rate*102/100, 4, 1150), 0
		return func(emit func([]byte)) {
			unit := byte(0x41) // a slice
			if frames%probe.GroupLength == 0 {
				unit = 0x65 // of a key frame
			}
			frames++
			encoder.Frame(func(packet []byte) {
				packet[12] = unit
				emit(packet)
			})
		}
	},
	count: func([]byte) int { return 0 }, // a viewer joins late, so loss is not counted
}

// transportStream has a variable rate of about three quarters of the relay's, with key frames five
// times the size of the others.
var transportStream = content{
	source: func(rate pacer.Bitrate) func(func([]byte)) {
		programme, frames := tstest.NewProgramme(256), 0
		usual := int(rate.Rate().SizeIn(probe.FrameInterval)) / 188 * 65 / 100
		data := tstest.Nulls(nil, 5*usual+1) // allocated now, as doing so in mid-run would delay polling the tap
		return func(emit func([]byte)) {
			packets := usual
			frames++
			if frames%probe.GroupLength == 0 {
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
