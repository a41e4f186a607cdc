package tstd

import (
	"bytes"
	"cmp"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// level is a codec level's greatest bit rate and buffer size, in the units of that codec's table.
type level struct{ rate, size int64 }

// H.262, tables 8-13 and 8-14, by profile_and_level_indication, in bits.
var mpeg2Levels = map[byte]level{
	0x58: {15e6, 1_835_008},                                                                         // simple profile
	0x4a: {4e6, 475_136}, 0x48: {15e6, 1_835_008}, 0x46: {60e6, 7_340_032}, 0x44: {80e6, 9_781_248}, // main
	0x18: {20e6, 2_441_216}, 0x16: {80e6, 9_781_248}, 0x14: {100e6, 12_222_464}, // high
	0x85: {50e6, 9_437_184}, 0x82: {300e6, 47_185_920}, // 4:2:2
}

// readMPEG2Sequence takes a sequence_header and its extensions, from the byte after the start code (H.262, 6.2.2).
//
//	header     code(8) sizes(24) aspect(4) frame_rate(4) bit_rate(18) marker(1) vbv_buffer_size(10)
//	extension  code(8) id(4) profile_and_level(8) flags(7) bit_rate(12) marker(1) vbv_buffer_size_extension(8)
func readMPEG2Sequence(b []byte) (allowance, bool) {
	const headerSize, extensionSize, sizeUnit = 9, 5, 2048
	if len(b) < headerSize {
		return allowance{}, false
	}
	size := pacer.Size(b[7]&0x1f)<<5 | pacer.Size(b[8]>>3)
	l := mpeg2Levels[0x48] // for MPEG-1, which has no extension
	if _, extension, _ := bytes.Cut(b, []byte("\x00\x00\x01\xb5")); len(extension) >= extensionSize && extension[0]>>4 == 1 {
		size |= pacer.Size(extension[4]) << 10
		l = mpeg2Levels[extension[0]<<4|extension[1]>>4]
	}
	// The transport buffer leaks at 1.2 times the level's rate, into a small buffer that leaks at that rate itself.
	a := exactly(Limits{Leak: pacer.Bitrate(l.rate * 6 / 5), Size: size * sizeUnit, MaxWait: usualWait})
	a.Leak, a.usualSize = pacer.Bitrate(l.rate*mpegts.PacketSize/(mpegts.PacketSize-4)), pacer.Size(l.size/8)
	if a.usualSize > 0 {
		a.Size = min(cmp.Or(a.Size, a.usualSize), a.usualSize)
	}
	return a, true
}

// H.264, table A-1, by level_idc. Level 1b is 9.
var h264Levels = map[uint8]level{
	9: {128, 350}, 10: {64, 175}, 11: {192, 500}, 12: {384, 1000}, 13: {768, 2000},
	20: {2000, 2000}, 21: {4000, 4000}, 22: {4000, 4000}, 30: {10_000, 10_000}, 31: {14_000, 14_000}, 32: {20_000, 20_000},
	40: {20_000, 25_000}, 41: {50_000, 62_500}, 42: {50_000, 62_500}, 50: {135_000, 135_000}, 51: {240_000, 240_000}, 52: {240_000, 240_000},
	60: {240_000, 240_000}, 61: {480_000, 480_000}, 62: {800_000, 800_000},
}

// cpbBrNalFactor, table A-2, by profile_idc. It is 1200 for the other profiles.
var h264Factors = map[uint8]int64{100: 1500, 110: 3600, 122: 4800, 244: 4800, 44: 4800}

// readH264SPS follows ISO/IEC 13818-1, 2.14.3.1. Its earlier editions have a factor of 1200 for every profile.
func readH264SPS(nal []byte) (allowance, bool) {
	var sps h264.SPS
	if sps.Unmarshal(nal) != nil {
		return allowance{}, false
	}
	var hrd level
	if sps.VUI != nil && sps.VUI.NalHRD != nil {
		h := sps.VUI.NalHRD
		hrd = schedule(int64(h.BitRateValueMinus1[h.CpbCntMinus1]), int64(h.CpbSizeValueMinus1[h.CpbCntMinus1]), int(h.BitRateScale), int(h.CpbSizeScale))
	}
	hrd.rate = hrd.rate * 6 / 5
	factor := cmp.Or(h264Factors[sps.ProfileIdc], 1200)
	a := allowanceOf(h264Levels[sps.LevelIdc], hrd, 1200, factor)
	a.compliant.Leak = a.compliant.Leak * 6 / 5
	return a, true
}

// schedule returns the bit rate and buffer size that HRD parameters give, in bits.
func schedule(rateMinus1, sizeMinus1 int64, rateScale, sizeScale int) level {
	return level{min((rateMinus1+1)<<(6+rateScale), int64(hugeLeak)), (sizeMinus1 + 1) << (4 + sizeScale)}
}

// allowanceOf takes a level, in units of strict or of generous bits, and the stream's own HRD parameters, or 0.
func allowanceOf(l, hrd level, strict, generous int64) allowance {
	return allowance{
		Limits:    Limits{pacer.Bitrate(cmp.Or(hrd.rate, l.rate*strict)), pacer.Size(cmp.Or(hrd.size, l.size*strict) / 8), longWait},
		compliant: Limits{pacer.Bitrate(max(hrd.rate, l.rate*generous)), pacer.Size(cmp.Or(hrd.size, l.size*generous) / 8), longWait},
		usualSize: pacer.Size(l.size * generous / 8),
	}
}
