package tstd

import (
	"github.com/bluenviron/mediacommon/v2/pkg/bits"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"
)

// H.265, tables A.8 and A.9, by general_level_idc: the main tier, and the high tier from level 4 on.
var hevcLevels = map[int][2]level{
	30: {{128, 350}}, 60: {{1500, 1500}}, 63: {{3000, 3000}}, 90: {{6000, 6000}}, 93: {{10_000, 10_000}},
	120: {{12_000, 12_000}, {30_000, 30_000}}, 123: {{20_000, 20_000}, {50_000, 50_000}},
	150: {{25_000, 25_000}, {100_000, 100_000}}, 153: {{40_000, 40_000}, {160_000, 160_000}}, 156: {{60_000, 60_000}, {240_000, 240_000}},
	180: {{60_000, 60_000}, {240_000, 240_000}}, 183: {{120_000, 120_000}, {480_000, 480_000}}, 186: {{240_000, 240_000}, {800_000, 800_000}},
}

// readHEVCSPS follows ISO/IEC 13818-1, 2.17.2. mediacommon's own reader stops short of the HRD parameters,
// so this one steps through H.265, 7.3.2.2, to reach them.
func readHEVCSPS(nal []byte) (allowance, bool) {
	const nalFactor, rangeExtensions = 1100, 4
	r := &bitReader{data: h264.EmulationPreventionRemove(nal)}
	r.skip(16 + 4) // the NAL header, and sps_video_parameter_set_id
	subLayers := r.read(3)
	r.skip(1 + 2)
	tier, profile := r.read(1), r.read(5)
	r.skip(32 + 48)
	l := hevcLevels[r.read(8)][tier]
	if r.failed {
		return allowance{}, false
	}
	var hrd level
	if r.skipToVUI(subLayers) && r.skipToHRD() {
		hrd = r.hrd(subLayers)
	}
	hrd.rate = hrd.rate * nalFactor / 1000
	if profile >= rangeExtensions {
		return allowanceOf(l, hrd, nalFactor, 4*nalFactor), true
	}
	return allowanceOf(l, hrd, nalFactor, nalFactor), true
}

// bitReader gives zeros once it has failed.
type bitReader struct {
	data   []byte
	at     int
	failed bool
}

// skip stops at the end, as the library's readers must not be given a place beyond it.
func (r *bitReader) skip(n int) { r.at = min(r.at+n, 8*len(r.data)) }

func (r *bitReader) flag() bool { return r.read(1) == 1 }

func (r *bitReader) read(n int) int {
	value, err := bits.ReadBits(r.data, &r.at, n)
	return r.result(value, err)
}

// golomb reads a ue(v), or passes over an se(v).
func (r *bitReader) golomb() int {
	value, err := bits.ReadGolombUnsigned(r.data, &r.at)
	return r.result(uint64(value), err)
}

func (r *bitReader) result(value uint64, err error) int {
	if r.failed = r.failed || err != nil; r.failed {
		return 0
	}
	return int(value)
}

func (r *bitReader) skipGolombs(n int) {
	for ; n > 0 && !r.failed; n-- {
		r.golomb()
	}
}

// skipIf reads a flag, and passes over so many bits if it is set.
func (r *bitReader) skipIf(n int) {
	if r.flag() {
		r.skip(n)
	}
}

// skipToVUI starts after general_level_idc, and reports whether there are vui_parameters.
func (r *bitReader) skipToVUI(subLayers int) bool {
	if subLayers > 0 {
		size := 0
		for range subLayers {
			size += 88*r.read(1) + 8*r.read(1) // whether each has a profile and a level
		}
		r.skip(2*(8-subLayers) + size)
	}
	r.golomb()           // sps_seq_parameter_set_id
	if r.golomb() == 3 { // chroma_format_idc
		r.skip(1)
	}
	r.skipGolombs(2)             // the picture's size
	r.skipGolombs(4 * r.read(1)) // the conformance window
	r.skipGolombs(2)             // bit depths
	pocBits := 4 + r.golomb()
	r.skipGolombs(3 * (1 + subLayers*r.read(1))) // picture ordering
	r.skipGolombs(6)                             // block sizes
	if enabled := r.flag(); enabled && r.flag() {
		r.skipScalingLists()
	}
	r.skip(2)
	if r.flag() { // pcm_enabled_flag
		r.skip(8)
		r.skipGolombs(2)
		r.skip(1)
	}
	r.skipReferenceSets()
	if r.flag() { // long_term_ref_pics_present_flag
		r.skip(min(r.golomb(), 32) * (min(pocBits, 16) + 1))
	}
	r.skip(2)
	return r.flag()
}

// skipScalingLists passes over scaling_list_data (7.3.4).
func (r *bitReader) skipScalingLists() {
	for size, lists := range [...]int{6, 6, 6, 2} {
		for range lists {
			if r.flag() {
				r.skipGolombs(size/2 + min(64, 16<<(2*size)))
			} else {
				r.golomb()
			}
		}
	}
}

// skipReferenceSets passes over each st_ref_pic_set (7.3.7).
func (r *bitReader) skipReferenceSets() {
	const mostSets, mostPictures = 64, 32
	pictures := 0
	for set := range min(r.golomb(), mostSets) {
		if set == 0 || !r.flag() {
			pictures = min(r.golomb()+r.golomb(), mostPictures)
			for range pictures {
				r.golomb()
				r.skip(1)
			}
			continue
		}
		r.skip(1)
		r.golomb()
		candidates := pictures + 1
		pictures = 0
		for range candidates {
			if used := r.flag(); used || r.flag() {
				pictures++
			}
		}
	}
}

// skipToHRD reports whether the vui_parameters (E.2.1) have hrd_parameters.
func (r *bitReader) skipToHRD() bool {
	const extendedAspect = 255
	if r.flag() && r.read(8) == extendedAspect {
		r.skip(32)
	}
	r.skipIf(1)   // overscan
	if r.flag() { // video_signal_type_present_flag
		r.skip(4)
		r.skipIf(24)
	}
	r.skipGolombs(2 * r.read(1)) // chroma location
	r.skip(3)
	r.skipGolombs(4 * r.read(1)) // the display window
	if !r.flag() {               // vui_timing_info_present_flag
		return false
	}
	r.skip(64)
	r.skipGolombs(r.read(1))
	return r.flag()
}

// hrd returns the last NAL schedule of the highest sub-layer in hrd_parameters (E.2.2), in bits, or 0.
func (r *bitReader) hrd(subLayers int) (l level) {
	hasNAL, hasVCL := r.flag(), r.read(1)
	if !hasNAL {
		return level{}
	}
	subPictures := r.read(1)
	r.skip(19 * subPictures)
	rateScale, sizeScale := r.read(4), r.read(4)
	r.skip(4*subPictures + 15)
	for range subLayers + 1 {
		schedules := 1
		if fixed := r.flag(); fixed || r.flag() {
			r.golomb()
			schedules += r.golomb()
		} else if !r.flag() { // low_delay_hrd_flag
			schedules += r.golomb()
		}
		for i := range min(schedules, 32) * (1 + hasVCL) {
			rate, size := int64(r.golomb()), int64(r.golomb())
			if i < schedules {
				l = schedule(rate, size, rateScale, sizeScale)
			}
			r.skipGolombs(2 * subPictures)
			r.skip(1)
		}
	}
	if r.failed {
		return level{}
	}
	return l
}
