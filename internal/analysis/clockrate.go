package analysis

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"evenflow/pacer"
	"evenflow/rtp"
)

// usualClockRates are those that an estimate chooses from.
var usualClockRates = []int{8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 90000, 96000, 192000}

const (
	// An estimated clock rate is accepted if it covers at least estimateOver and is within
	// estimateWithin of a usual rate. For 90 kHz the wider videoWithin applies, because video played
	// from a file keeps time less well.
	estimateWithin = 0.02
	videoWithin    = 0.1
	videoClockRate = 90000
	estimateOver   = 50 * time.Millisecond

	// narrowAfter is how much of a flow is seen before unlikely clock rates are ruled out.
	narrowAfter = 3 * time.Second

	mostSessionEntries = 1 << 15
)

// timing measures the jitter of an RTP flow's main payload type only, because comfort noise and DTMF
// events have other clocks, or none. Until the clock rate is known it measures at every usual rate, so
// that one pass is enough.
type timing struct {
	payloadType uint8
	lead        int // how many more packets have had that type than not
	source      string
	jitters     []jitterMeter

	latest   uint32
	latestAt pacer.Time

	// highest is the highest timestamp so far, and highestAt its arrival. ticks and span add up its
	// advances, in RTP ticks and in arrival time, to estimate the clock rate.
	highest   uint32
	highestAt pacer.Time
	ticks     int64
	span      time.Duration
}

// jitterMeter measures jitter at one clock rate, and leaves out the jumps of the timestamp.
type jitterMeter struct {
	rtp.Jitter
	jumps int64
	// offset is what has been taken off the timestamps, to hide their jumps.
	offset uint32
}

// observe takes a packet whose timestamp is step after the last one's, which came so long before it.
func (j *jitterMeter) observe(now pacer.Time, timestamp uint32, step int32, passed time.Duration) {
	// A step back, or beyond the time that has passed, by over a second is neither reordering nor a burst.
	if rate := int64(j.ClockRate); int64(step) < -rate || int64(step) > rate {
		if expected := int64(passed.Seconds() * float64(rate)); step < 0 || int64(step) > expected+rate {
			j.jumps++
			j.offset += uint32(int64(step) - expected)
		}
	}
	j.Observe(now, timestamp-j.offset)
}

func (t *timing) observe(a *Analyzer, at addresses, now pacer.Time, p *packet) {
	if p.kind != t.payloadType && t.lead > 1 {
		t.lead--
		return
	}
	if p.kind != t.payloadType || t.jitters == nil {
		*t = timing{payloadType: p.kind, latest: p.timestamp, latestAt: now, highest: p.timestamp, highestAt: now}
		rates := usualClockRates
		if rate, source := a.clockRate(at, p.kind); rate > 0 {
			rates, t.source = []int{rate}, source
		}
		for _, rate := range rates {
			t.jitters = append(t.jitters, jitterMeter{Jitter: rtp.Jitter{ClockRate: rate}})
		}
	}
	t.lead++
	for i := range t.jitters {
		t.jitters[i].observe(now, p.timestamp, int32(p.timestamp-t.latest), now.Sub(t.latestAt))
	}
	t.latest, t.latestAt = p.timestamp, now
	// A jump or a pause says nothing of the clock's rate.
	const jump, pause = 200_000, 750 * time.Millisecond
	step, passed := int64(int32(p.timestamp-t.highest)), now.Sub(t.highestAt)
	if step > 0 && step < jump && passed < pause {
		t.ticks, t.span = t.ticks+step, t.span+passed
	}
	if step > 0 || step < -jump {
		t.highest, t.highestAt = p.timestamp, now
		if len(t.jitters) == len(usualClockRates) && t.span > narrowAfter {
			t.narrow()
		}
	}
}

func (t *timing) estimate() float64 { return float64(t.ticks) / t.span.Seconds() }

// narrow stops measuring at clock rates that are far from the estimate, unless all of them are.
func (t *timing) narrow() {
	far := func(j jitterMeter) bool { return math.Abs(t.estimate()/float64(j.ClockRate)-1) > 2*videoWithin }
	if slices.ContainsFunc(t.jitters, func(j jitterMeter) bool { return !far(j) }) {
		t.jitters = slices.DeleteFunc(t.jitters, far)
	}
}

// jitter returns the meter for the flow's clock rate, and where that rate came from. It returns nil if
// the rate is unknown.
func (t *timing) jitter(a *Analyzer, at addresses) (*jitterMeter, string) {
	if t.source != "" {
		return &t.jitters[0], t.source
	}
	rate, source := a.clockRate(at, t.payloadType) // a description may have come since
	want, within := float64(rate), 0.0
	if rate == 0 && t.span >= estimateOver {
		want, within, source = t.estimate(), estimateWithin, "estimate"
	}
	i := slices.IndexFunc(t.jitters, func(j jitterMeter) bool { return math.Abs(want/float64(j.ClockRate)-1) <= within })
	if i < 0 && rate == 0 && math.Abs(want/videoClockRate-1) <= videoWithin {
		i = slices.IndexFunc(t.jitters, func(j jitterMeter) bool { return j.ClockRate == videoClockRate })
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
	if *s == nil {
		*s = sessions{}
	}
	var port uint64
	for _, line := range sdpLine.FindAllSubmatch(message, -1) {
		if line[1] != nil {
			port, _ = strconv.ParseUint(string(line[1]), 10, 16)
		} else if payloadType, err := strconv.ParseUint(string(line[2]), 10, 7); err == nil {
			(*s)[format{uint16(port), uint8(payloadType)}], _ = strconv.Atoi(string(line[3]))
		}
	}
}

// sdpLine matches the only two kinds of line that matter, m= and a=rtpmap. SDP from telephones is
// often too malformed for a real parser.
var sdpLine = regexp.MustCompile(`(?m)^(?:m=\w+ +(\d+)|a=rtpmap: *(\d+) +[^/\s]+/(\d{1,9}))`)
