package probe

import (
	"slices"
	"time"

	"evenflow/pacer"
	"evenflow/rtp"
)

// An Encoder makes 25 frames a second, with a key frame once a second.
const (
	FrameInterval = 40 * time.Millisecond
	GroupLength   = 25

	videoPayloadType = 96
	ticksPerFrame    = 90_000 / 25
)

// Encoder stands in for a video encoder: it emits each frame as a burst of RTP packets.
type Encoder struct {
	rate     pacer.Rate
	keyFrame int
	sizes    []int
	source   *rtp.Source
	packet   []byte
	frames   int
	packets  int
	emitted  pacer.Size
}

// NewEncoder returns an encoder with the given mean rate. A key frame takes
// keyFrame times the mean frame's size. Packets take the given sizes in turn.
func NewEncoder(rate pacer.Bitrate, keyFrame int, sizes ...int) *Encoder {
	return &Encoder{
		rate: rate.Rate(), keyFrame: keyFrame, sizes: sizes,
		source: rtp.NewSource(videoPayloadType), packet: make([]byte, slices.Max(sizes)),
	}
}

// Frame emits the next frame's packets.
func (e *Encoder) Frame(emit func(packet []byte)) {
	group, place := e.frames/GroupLength, e.frames%GroupLength
	// After the key frame, the others share what is left of the second.
	keyTime := time.Duration(e.keyFrame) * FrameInterval
	upTo := time.Duration(group)*time.Second + keyTime + (time.Second-keyTime)*time.Duration(place)/(GroupLength-1)

	for goal := e.rate.SizeIn(upTo); e.emitted < goal; e.packets++ {
		packet := e.packet[:e.sizes[e.packets%len(e.sizes)]]
		e.emitted += pacer.Size(len(packet))
		e.source.Stamp(packet, uint32(e.frames*ticksPerFrame), e.emitted >= goal)
		emit(packet)
	}
	e.frames++
}
