package analysis

import (
	"net/netip"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/meter"
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/monitor"
	"evenflow/pacer"
	"evenflow/rtp"
)

// To bound memory, only the first flows get the finer histograms, and plots.
const (
	finestFlows  = 8
	fineFlows    = 100
	plottedFlows = 64
)

// flow is the meters of one flow.
type flow struct {
	pair *pair // nil for a file
	kind Kind
	ssrc uint32

	clock          capture.Clock
	start, now     pacer.Time
	packets, cut   int64
	bytes, last    pacer.Size
	gaps           meter.Durations
	gapCount       int64
	least, longest time.Duration
	arrivals       meter.Arrivals
	series         *Series

	sequence      rtp.Sequence
	timing        timing
	monitor       *monitor.Monitor
	framer        *mpegts.Framer // before the monitor
	previousStart []byte         // the first two TS packets of the last datagram, to detect duplicates
	repeated      int64
	lastSequence  uint16
	stuck         int64 // packets that had that again, with new content

	// Media packets lost or out of order in the present second, and in the worst.
	second            int64
	missed, maxMissed int64
}

// Row is one packet, once its flow is known.
type Row struct {
	Input    string
	At       pacer.Time // as captured
	From, To netip.AddrPort
	Kind     Kind
	Size     int           // of the UDP payload
	Gap      time.Duration // negative if unknown
	RTP      *rtp.Packet   // nil unless the flow is RTP
}

func (a *Analyzer) newFlow(kind Kind, timing monitor.Timing) *flow {
	resolution := meter.Coarse
	if n := len(a.flows); n < finestFlows {
		resolution = meter.Finest
	} else if n < fineFlows {
		resolution = meter.Fine
	}
	f := &flow{kind: kind, clock: capture.Clock{Longest: a.LongestSilence}, gaps: meter.NewDurations(resolution)}
	f.arrivals = meter.Arrivals{Rate: a.Rate, Budget: &a.kept, Spacing: meter.Spacing{Errors: meter.NewDurations(resolution)}}
	if a.Plots && len(a.flows) < plottedFlows {
		f.series = newSeries()
		f.arrivals.Level = f.series.addLevel
	}
	if kind == TS || kind == TSInRTP {
		a.transports++
		if a.transports <= MaxTransportStreams {
			f.startMonitor(timing)
		}
	}
	a.flows = append(a.flows, f)
	return f
}

func (f *flow) isRTP() bool { return f.kind == RTP || f.kind == TSInRTP }

// observe measures a packet. data is nil if it was held back.
func (f *flow) observe(a *Analyzer, p *packet, data []byte) {
	now, stepped := f.clock.Read(p.at)
	gap := now.Sub(f.now)
	if f.packets == 0 || stepped {
		gap = -1
	}
	if f.packets == 0 {
		f.start = p.at
	}
	size := pacer.Size(p.size)
	if f.kind == TSInRTP {
		if whole, ok := rtp.Parse(data); ok && len(data) == int(size) {
			data, size = whole.Payload, pacer.Size(len(whole.Payload))
		} else {
			data, size = nil, size-rtp.HeaderSize
		}
	}
	if p.cut {
		f.cut++
	}
	var likely int64 // packets in this gap, at the flow's pace so far
	if gap > time.Millisecond && f.now > 0 {
		likely = int64(float64(gap) / float64(f.now) * float64(f.packets-1))
	}
	if f.kind == TS && f.isDuplicate(data) {
		f.repeated++
		data = nil
	}
	// As for the relay, a packet is no duplicate if its content is new.
	stuck := f.kind == TSInRTP && len(data) > 0 && !f.repeatsLast(data) && f.packets > 0 && p.sequence == f.lastSequence
	if f.lastSequence = p.sequence; stuck {
		f.stuck++
	}
	f.arrive(now, gap, size)

	var missed int64
	if f.isRTP() {
		duplicates := f.sequence.Duplicates
		if !stuck {
			missed = int64(f.sequence.Observe(p.sequence, likely))
		}
		f.timing.observe(a, f.pair.addresses, now, p)
		if f.kind == TSInRTP {
			missed *= int64(size / mpegts.PacketSize)
		}
		if f.sequence.Duplicates > duplicates {
			data = nil
		}
	}
	if f.monitor != nil && f.cut == 0 {
		missed = f.monitorTS(now, data, missed)
	}
	if second := int64(now.Sub(0) / time.Second); second != f.second {
		f.second, f.missed = second, 0
	}
	f.missed += missed
	f.maxMissed = max(f.maxMissed, f.missed)

	if a.Each != nil {
		row := Row{Input: a.result.Name, At: p.at, From: f.pair.from, To: f.pair.to, Kind: f.kind, Size: int(p.size), Gap: gap}
		if f.isRTP() {
			row.RTP = &rtp.Packet{Marker: p.marker, PayloadType: p.kind, Sequence: p.sequence, Timestamp: p.timestamp, SSRC: p.ssrc}
		}
		a.Each(&row)
	}
}

// arrive measures a packet's time and size. Its gap is negative if unknown.
func (f *flow) arrive(now pacer.Time, gap time.Duration, size pacer.Size) {
	f.now, f.last = now, size
	f.packets++
	f.bytes += size
	if gap >= 0 {
		f.gapCount++
		if f.gapCount == 1 {
			f.least = gap
		}
		f.gaps.Add(gap)
		f.least, f.longest = min(f.least, gap), max(f.longest, gap)
	}
	f.arrivals.Observe(now, size)
	if f.series != nil {
		f.series.add(now, gap, size)
	}
}
