package tstd

import (
	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// Limits are the buffers of one stream. A field that is 0 sets no limit.
type Limits struct {
	// Leak is how fast the transport buffer empties, Rx.
	Leak pacer.Bitrate
	// Size is that of the main buffer: B, or EB for video.
	Size pacer.Size
	// MaxWait is the longest that a byte may be in the buffers.
	MaxWait mpegts.Ticks
}

// allowance is a stream's limits, and what to do if it cannot be kept within them.
type allowance struct {
	// Limits are the strictest reading of the standards. Their editions differ on video.
	Limits
	// compliant is the most generous reading, and usual is the size that real decoders have.
	compliant Limits
	usualSize pacer.Size
}

func exactly(l Limits) allowance { return allowance{Limits: l, compliant: l} }

const (
	audioLeak  = 2 * pacer.Mbps
	systemLeak = pacer.Mbps
	usualWait  = mpegts.Second
	// Audio may wait that long too. But its first frames find the buffer empty, and if they went over 700 ms
	// ahead of those that have to be held, its time stamps would be too far apart (TR 101 290, PTS_error).
	audioWait = 600 * mpegts.Millisecond
	// H.264 and HEVC may wait longer. Nothing says how long subtitles may.
	longWait = 10 * mpegts.Second
	// No limit is raised beyond these.
	hugeSize = 1 << 40
	hugeLeak = 100 * pacer.Gbps
)

var (
	// 13818-1, 2.4.2.4, for MPEG audio and for AAC by its number of channels.
	stereoLimits     = Limits{audioLeak, 3584, audioWait}
	surroundLimits   = Limits{5_529_600, 8976, audioWait}
	atscAC3Limits    = Limits{audioLeak, 2592, audioWait}               // A/52, Annex A
	atscEAC3Limits   = Limits{audioLeak, 4896, audioWait}               // A/52, Annex G
	dvbAC3Limits     = Limits{audioLeak, 5696, audioWait}               // TS 101 154, for E-AC-3 too
	teletextLimits   = Limits{6_750_000, 1504, 40 * mpegts.Millisecond} // EN 300 472
	subtitleLimits   = Limits{192_000, 24_000, longWait}                // EN 300 743
	hdSubtitleLimits = Limits{400_000, 100_000, longWait}               // the same, with a display definition
)

// initial returns the limits that hold before any header has been read.
func (k Kind) initial() allowance {
	switch k {
	case SystemTable:
		// The PAT and CAT share one transport buffer with whichever PMT the decoder has chosen.
		return allowance{Limits: Limits{Leak: systemLeak / 2}, compliant: Limits{Leak: systemLeak}}
	case ServiceInformation:
		return exactly(Limits{Leak: systemLeak})
	case Teletext:
		return exactly(teletextLimits)
	case Subtitles:
		return allowance{Limits: subtitleLimits, compliant: hdSubtitleLimits}
	case Audio, ATSCAudio, OtherAudio:
		return allowance{Limits: Limits{Leak: audioLeak, MaxWait: usualWait}, compliant: Limits{MaxWait: usualWait}}
	case MPEG2Video:
		return exactly(Limits{MaxWait: usualWait})
	case H264, HEVC:
		return exactly(Limits{MaxWait: longWait})
	}
	return allowance{}
}

// Excess is the way in which a stream cannot be fitted to its buffers at any rate.
type Excess uint8

// The excesses.
const (
	None     Excess = iota
	TooLarge        // its frames do not fit the main buffer
	TooFast         // it cannot pass the transport buffer in time
)

// loosen raises one limit by one step, and returns the excess if that goes beyond the standards.
// Video that is beyond even its level has no decoder to be fitted to, so its limits are lifted.
func (a *allowance) loosen(sizeIsCause bool) (excess Excess) {
	excess = TooFast
	if sizeIsCause {
		excess = TooLarge
	}
	switch {
	case !sizeIsCause && a.Leak != a.compliant.Leak:
		a.Leak = a.compliant.Leak
		return None
	case sizeIsCause && a.Size != a.compliant.Size:
		a.Size = a.compliant.Size
		return None
	case sizeIsCause && a.Size < a.usualSize:
		a.Size = a.usualSize
	case a.usualSize > 0:
		a.Size, a.Leak = hugeSize, hugeLeak
		a.compliant.Leak = a.Leak
	case sizeIsCause:
		a.Size = min(2*a.Size, hugeSize)
	default:
		a.Leak = min(2*a.Leak, hugeLeak)
		a.compliant.Leak = a.Leak
	}
	a.compliant.Size = max(a.compliant.Size, a.Size)
	return excess
}
