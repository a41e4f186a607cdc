package tstd

import (
	"encoding/binary"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// audioHeaderSize is enough of a frame to tell its size, duration and channels. No frame is shorter.
const audioHeaderSize = 7

// audioFramer finds the frames of an audio stream, which may start anywhere in a packet.
type audioFramer struct {
	skip   int // bytes left of the present frame
	header [audioHeaderSize]byte
	have   int        // of the next header
	start  pacer.Size // where that starts, with any PES header before it
	latm   audioFrame // what the last StreamMuxConfig said
}

// audioFrame is what a frame's header says.
type audioFrame struct {
	size     int
	duration mpegts.Ticks // 0 if it is not known
	limits   Limits
	// continues is set for an E-AC-3 substream that is decoded with the frame before.
	continues bool
}

// scanAudio reads the end of the newest packet's payload.
func (s *Stream) scanAudio(data []byte, afterPESHeader bool) {
	a := &s.audio
	if afterPESHeader && a.skip == 0 && a.have == 0 {
		a.start = s.pesAt
	}
	for len(data) > 0 && (s.timed || s.stamped) {
		if a.skip > 0 {
			n := min(a.skip, len(data))
			a.skip, data = a.skip-n, data[n:]
			a.start = s.bytes - pacer.Size(len(data))
			continue
		}
		n := copy(a.header[a.have:], data)
		a.have, data = a.have+n, data[n:]
		if a.have < audioHeaderSize {
			return
		}
		f := a.parse(s.kind == ATSCAudio)
		if f.size < audioHeaderSize { // not a header: look one byte on
			a.have, a.start = copy(a.header[:], a.header[1:]), a.start+1
			s.timed, s.sinceStamp = false, 0
			continue
		}
		a.have, a.skip = 0, f.size-audioHeaderSize
		if !f.continues {
			s.startFrame(a.start)
			s.duration = f.duration
			s.declare(exactly(f.limits))
		}
		a.start = s.bytes - pacer.Size(len(data))
	}
}

// parse returns a frame of size 0 unless the header is one.
func (a *audioFramer) parse(atsc bool) audioFrame {
	h := &a.header
	switch sync := binary.BigEndian.Uint16(h[:]); {
	case sync&0xfff6 == 0xfff0:
		return parseADTS(h)
	case sync&0xffe0 == 0xffe0:
		return parseMPEGAudio(h)
	case sync&0xffe0 == 0x56e0:
		return a.parseLATM()
	case sync == 0x0b77:
		return parseAC3(h, atsc)
	}
	return audioFrame{}
}

func samples(count, rate int) mpegts.Ticks {
	if rate == 0 {
		return 0
	}
	return mpegts.Ticks(count) * mpegts.Second / mpegts.Ticks(rate)
}

// mpegBitrates are in kb/s: layers I, II and III of MPEG-1, then I, and II and III, at the lower sampling rates.
var mpegBitrates = [5][16]int{
	{0, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448},
	{0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384},
	{0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
	{0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256},
	{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
}

// parseMPEGAudio follows ISO/IEC 11172-3 and 13818-3, 2.4.1.3.
//
//	sync(11) version(2) layer(2) protection(1) bitrate_index(4) sampling_frequency(2) padding(1)
func parseMPEGAudio(h *[audioHeaderSize]byte) audioFrame {
	version, layer := h[1]>>3&3, 4-int(h[1]>>1&3)
	rate := [4]int{44100, 48000, 32000}[h[2]>>2&3] >> [4]int{2, 16, 1, 0}[version]
	if rate == 0 || layer == 4 {
		return audioFrame{}
	}
	count, table, slot := [...]int{1: 384, 1152, 1152}[layer], layer-1, [...]int{1: 4, 1, 1}[layer]
	if version != 3 {
		count, table = [...]int{1: 384, 1152, 576}[layer], 3+layer/2
	}
	slots := count / 8 / slot * mpegBitrates[table][h[2]>>4] * 1000 / rate
	return audioFrame{size: (slots + int(h[2]>>1&1)) * slot, duration: samples(count, rate), limits: stereoLimits}
}

var aacRates = [16]int{96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350}

// aacLimits takes a channel_configuration. At 0 the channels are described elsewhere, which stereo never needs.
func aacLimits(channels uint8) Limits {
	if channels == 1 || channels == 2 {
		return stereoLimits
	}
	return surroundLimits
}

// parseADTS follows ISO/IEC 13818-7, 6.2.
//
//	sync(12) ID(1) layer(2) protection(1) profile(2) sampling_frequency_index(4) private(1)
//	channel_configuration(3) flags(4) frame_length(13) buffer_fullness(11) raw data blocks less one(2)
func parseADTS(h *[audioHeaderSize]byte) audioFrame {
	return audioFrame{
		size:     int(binary.BigEndian.Uint32(h[3:]) >> 13 & 0x1fff),
		duration: samples(1024*int(1+h[6]&3), aacRates[h[2]>>2&15]),
		limits:   aacLimits(h[2]&1<<2 | h[3]>>6),
	}
}

// parseLATM follows ISO/IEC 14496-3, 1.7. With SBR, the frequency here is still that of the 1024 samples.
//
//	sync(11) length(13) useSameStreamMux(1) audioMuxVersion(1) sameTimeFraming(1) numSubFrames(6) numProgram(4)
//	numLayer(3) audioObjectType(5) samplingFrequencyIndex(4) channelConfiguration(4) frameLengthFlag(1)
func (a *audioFramer) parseLATM() audioFrame {
	const lowComplexity, sbr, parametricStereo = 2, 5, 29
	config := binary.BigEndian.Uint32(a.header[3:])
	if config>>31 == 0 {
		a.latm = audioFrame{limits: surroundLimits}
		if object := config >> 11 & 31; config>>30 == 0 && (object == lowComplexity || object == sbr || object == parametricStereo) {
			count := 1024
			if object == lowComplexity && config>>2&1 != 0 {
				count = 960
			}
			a.latm = audioFrame{duration: samples(count*int(1+config>>23&63), aacRates[config>>7&15]), limits: aacLimits(uint8(config >> 3 & 15))}
		}
	}
	f := a.latm
	f.size = 3 + int(binary.BigEndian.Uint16(a.header[1:])&0x1fff)
	if f.limits == (Limits{}) {
		f.limits = stereoLimits
	}
	return f
}

var ac3Bitrates = [32]int{32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640}

// parseAC3 follows ATSC A/52, 5.3 and Annex E. Its bsid tells the two apart.
//
//	AC-3    sync(16) crc1(16) fscod(2) frmsizecod(6) bsid(5)
//	E-AC-3  sync(16) strmtyp(2) substreamid(3) frmsiz(11) fscod(2) numblkscod(2) acmod(3) lfeon(1) bsid(5)
func parseAC3(h *[audioHeaderSize]byte, atsc bool) audioFrame {
	const blockSamples, blocks, dependent = 256, 6, 1
	rates, f := [4]int{48000, 44100, 32000}, audioFrame{limits: dvbAC3Limits}
	rate := rates[h[4]>>6]
	if isEnhanced := h[5]>>3 > 10; isEnhanced {
		f.size, f.continues = 2*int(1+binary.BigEndian.Uint16(h[2:])&0x7ff), h[2]>>6 == dependent || h[2]>>3&7 != 0
		f.duration = samples(blockSamples*[4]int{1, 2, 3, blocks}[h[4]>>4&3], rate)
		if rate == 0 { // half rates, whose code takes the place of numblkscod
			f.duration = samples(blockSamples*blocks, rates[h[4]>>4&3]/2)
		}
		if atsc {
			f.limits = atscEAC3Limits
		}
		return f
	}
	if rate == 0 {
		return audioFrame{}
	}
	words := ac3Bitrates[h[4]>>1&31] * 1000 * blockSamples * blocks / 16 / rate
	if rate == 44100 {
		words += int(h[4] & 1)
	}
	if f.size, f.duration = 2*words, samples(blockSamples*blocks, rate); atsc {
		f.limits = atscAC3Limits
	}
	return f
}
