package webrtc

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"
	pionrtp "github.com/pion/rtp"
	"github.com/pion/rtp/codecs"

	"evenflow/internal/media"
)

// largestPayload keeps a packet, even a retransmitted one, within the 1200 bytes that WebRTC assumes of a path.
const largestPayload = 1200 - overhead - 2

// unplayable returns the message for a codec that browsers cannot play.
func unplayable(kind int, name string) string {
	if kind == audio {
		return fmt.Sprintf("browsers cannot play %q audio: encode it with ffmpeg's `-c:a libopus`", name)
	}
	return fmt.Sprintf("browsers cannot play %q video: encode it with ffmpeg's `-c:v libx264 -bf 0`", name)
}

const hasBFrames = "the video has B-frames, which browsers cannot play over WebRTC: encode it with ffmpeg's `-bf 0`"

// A repacker repacketizes one frame's RTP payloads to fit largestPayload, and reports whether it is a
// key frame.
type repacker func(payloads [][]byte) (repacked [][]byte, key bool, err error)

func newRepacker(f media.Format) repacker {
	switch f.Codec {
	case media.H264:
		p := newH264Packer(f.Parameter("sprop-parameter-sets"))
		return func(payloads [][]byte) (repacked [][]byte, key bool, err error) {
			data, err := join(&codecs.H264Packet{IsAVC: true}, payloads)
			// Each NAL unit has a 4-byte length before it. mediacommon's parser for this format is not
			// used, because it refuses a frame with many slices.
			var units [][]byte
			for len(data) > 4 {
				end := 4 + int(min(binary.BigEndian.Uint32(data), uint32(len(data)-4)))
				units, data = append(units, data[4:end]), data[end:]
			}
			repacked, key = p.pack(units)
			return repacked, key, err
		}
	case media.VP8:
		// The frame tag's lowest bit is clear in a key frame (RFC 6386, section 9.1).
		return repackWith(func() pionrtp.Depacketizer { return &codecs.VP8Packet{} }, &codecs.VP8Payloader{EnablePictureID: true},
			func(frame, _ []byte) bool { return frame[0]&1 == 0 })
	case media.VP9:
		// The descriptor's P bit is clear unless the picture is predicted (RFC 9628, section 4.2).
		return repackWith(func() pionrtp.Depacketizer { return &codecs.VP9Packet{} }, &codecs.VP9Payloader{},
			func(_, first []byte) bool { return first[0]&0x40 == 0 })
	case media.AV1:
		// The aggregation header's N bit starts a coded video sequence.
		return repackWith(func() pionrtp.Depacketizer { return &codecs.AV1Depacketizer{} }, &codecs.AV1Payloader{},
			func(_, first []byte) bool { return first[0]&0x08 != 0 })
	}
	return func(payloads [][]byte) ([][]byte, bool, error) { return payloads, true, nil }
}

func repackWith(unpacker func() pionrtp.Depacketizer, packer pionrtp.Payloader, isKey func(frame, first []byte) bool) repacker {
	return func(payloads [][]byte) ([][]byte, bool, error) {
		data, err := join(unpacker(), payloads)
		if err != nil || len(data) == 0 {
			return nil, false, err
		}
		repacked := packer.Payload(largestPayload, data)
		return repacked, len(repacked) > 0 && isKey(data, repacked[0]), nil
	}
}

func join(d pionrtp.Depacketizer, payloads [][]byte) (data []byte, err error) {
	for _, payload := range payloads {
		part, err := d.Unmarshal(payload)
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	return data, nil
}

// h264Packer packs access units, with the parameter sets before each key frame so that a new viewer can start there.
type h264Packer struct {
	sps, pps []byte
	packer   codecs.H264Payloader
}

func newH264Packer(sprop string) *h264Packer {
	p := &h264Packer{packer: codecs.H264Payloader{DisableStapA: true}}
	for text := range strings.SplitSeq(sprop, ",") {
		if unit, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=")); err == nil {
			p.pack([][]byte{unit})
		}
	}
	return p
}

func (p *h264Packer) pack(units [][]byte) (payloads [][]byte, key bool) {
	units = slices.DeleteFunc(units, func(unit []byte) bool {
		if len(unit) == 0 {
			return true
		}
		switch h264.NALUType(unit[0] & 0x1f) {
		case h264.NALUTypeSPS:
			p.sps = bytes.Clone(unit)
		case h264.NALUTypePPS:
			p.pps = bytes.Clone(unit)
		case h264.NALUTypeIDR:
			key = true
			return false
		default:
			return false
		}
		return true
	})
	key = key && p.sps != nil && p.pps != nil
	if key {
		units = append([][]byte{p.sps, p.pps}, units...)
	}
	for _, unit := range units {
		payloads = append(payloads, p.packer.Payload(largestPayload, unit)...)
	}
	return payloads, key
}
