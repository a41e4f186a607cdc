package analysis

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/pion/sdp/v3"

	"evenflow/pacer"
	"evenflow/rtp"
)

// usualClockRates are those that an estimate chooses from.
var usualClockRates = []int{8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 90000, 96000, 192000}

const (
	// An estimate must be within estimateWithin of a usual rate, over at least
	// estimateOver. Video played from a file keeps time less well.
	estimateWithin = 0.02
	videoWithin    = 0.1
	videoClockRate = 90000
	estimateOver   = 50 * time.Millisecond

	narrowAfter = 3 * time.Second

	mostSessionEntries = 1 << 15
)

// timing measures an RTP flow's jitter. Until the clock rate is known it does so
// at every usual rate, so that one pass is enough.
type timing struct {
	payloadType uint8
	source      string
	jitters     []rtp.Jitter

	timestamp       uint32
	ticks, furthest int64 // since the first packet
	furthestAt      pacer.Time
}

func (t *timing) observe(a *Analyzer, at addresses, now pacer.Time, p *packet) {
	if t.jitters == nil {
		t.payloadType, t.timestamp = p.kind, p.timestamp
		rates := usualClockRates
		if rate, source := a.clockRate(at, p.kind); rate > 0 {
			rates, t.source = []int{rate}, source
		}
		for _, rate := range rates {
			t.jitters = append(t.jitters, rtp.Jitter{ClockRate: rate})
		}
	}
	for i := range t.jitters {
		t.jitters[i].Observe(now, p.timestamp)
	}
	t.ticks += int64(int32(p.timestamp - t.timestamp))
	if t.timestamp = p.timestamp; t.ticks > t.furthest {
		t.furthest, t.furthestAt = t.ticks, now
		if len(t.jitters) == len(usualClockRates) && now.Sub(0) > narrowAfter {
			t.narrow()
		}
	}
}

func (t *timing) estimate() float64 { return float64(t.furthest) / t.furthestAt.Sub(0).Seconds() }

// narrow stops measuring at rates that are far from what the flow has shown, if any is near.
func (t *timing) narrow() {
	far := func(j rtp.Jitter) bool { return math.Abs(t.estimate()/float64(j.ClockRate)-1) > 2*videoWithin }
	if slices.ContainsFunc(t.jitters, func(j rtp.Jitter) bool { return !far(j) }) {
		t.jitters = slices.DeleteFunc(t.jitters, far)
	}
}

// jitter returns the meter with the right clock rate and how that is known, or nil.
func (t *timing) jitter(a *Analyzer, at addresses) (*rtp.Jitter, string) {
	if t.source != "" {
		return &t.jitters[0], t.source
	}
	rate, source := a.clockRate(at, t.payloadType) // a description may have come since
	want, within := float64(rate), 0.0
	if rate == 0 && t.furthestAt.Sub(0) >= estimateOver {
		want, within, source = t.estimate(), estimateWithin, "estimate"
	}
	i := slices.IndexFunc(t.jitters, func(j rtp.Jitter) bool { return math.Abs(want/float64(j.ClockRate)-1) <= within })
	if i < 0 && rate == 0 && math.Abs(want/videoClockRate-1) <= videoWithin {
		i = slices.IndexFunc(t.jitters, func(j rtp.Jitter) bool { return j.ClockRate == videoClockRate })
	}
	if i < 0 {
		return nil, ""
	}
	return &t.jitters[i], source
}

func (a *Analyzer) clockRate(at addresses, payloadType uint8) (rate int, source string) {
	if rate = rtp.ClockRateOf(payloadType); rate > 0 {
		return rate, "payload type"
	}
	if a.ClockRate > 0 {
		return a.ClockRate, "option"
	}
	for _, port := range []uint16{at.to.Port(), at.from.Port(), anyPort} {
		if rate = a.sessions[format{port, payloadType}]; rate > 0 {
			return rate, "sdp"
		}
	}
	return 0, ""
}

// sessions has the clock rates of the session descriptions seen.
type sessions map[format]int

type format struct {
	port        uint16
	payloadType uint8
}

// anyPort stands for a description that names no port, as in RTSP.
const anyPort = 0

// mayDescribe reports whether a payload may be a SIP, RTSP or SAP message with a session description.
func mayDescribe(message []byte) bool {
	const shortest = 32
	if len(message) < shortest {
		return false
	}
	isText, isSAP := message[0] >= 'A' && message[0] <= 'v' && message[1] >= '=' && message[1] <= 'Z', message[0]&0xe3 == 0x20
	return (isText || isSAP) && bytes.Contains(message, []byte("a=rtpmap:"))
}

// read takes in a message's session description, if it has one.
func (s *sessions) read(message []byte) {
	if !mayDescribe(message) || len(*s) >= mostSessionEntries {
		return
	}
	start := bytes.Index(message, []byte("v=0"))
	var description sdp.SessionDescription
	if start < 0 || description.Unmarshal(message[start:]) != nil {
		return
	}
	if *s == nil {
		*s = sessions{}
	}
	for _, media := range description.MediaDescriptions {
		alone := sdp.SessionDescription{MediaDescriptions: []*sdp.MediaDescription{media}}
		for _, name := range media.MediaName.Formats {
			payloadType, err := strconv.ParseUint(name, 10, 7)
			if codec, codecErr := alone.GetCodecForPayloadType(uint8(payloadType)); err == nil && codecErr == nil {
				(*s)[format{uint16(media.MediaName.Port.Value), uint8(payloadType)}] = int(codec.ClockRate)
			}
		}
	}
}
