package analysis

import (
	"bytes"
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/monitor"
	"evenflow/pacer"
)

func (f *flow) startMonitor(timing monitor.Timing) {
	f.monitor, f.framer = monitor.New(timing), mpegts.NewFramer()
	if f.monitor.Arrive(0); f.series != nil {
		f.monitor.Failed = f.series.addFailure
	}
}

func (f *flow) putPacket(p *mpegts.Packet) { f.monitor.Put(p, f.framer.Skipped()) }

func (f *flow) finishFraming() {
	f.monitor.Hunting(f.framer.Skipped())
	f.framer.Flush(f.putPacket)
}

// repeatsLast reports whether a datagram of a transport stream starts with the same two packets as the one before.
func (f *flow) repeatsLast(data []byte) bool {
	start := data[:min(len(data), 2*mpegts.PacketSize)]
	same := bytes.Equal(start, f.previousStart)
	f.previousStart = append(f.previousStart[:0], start...)
	return same
}

// isDuplicate reports whether a datagram of a bare transport stream repeats the last one in a way that its source cannot have meant.
func (f *flow) isDuplicate(data []byte) bool {
	if !f.repeatsLast(data) || len(data) < 2*mpegts.PacketSize {
		return false
	}
	first := (*mpegts.Packet)(data)
	return first[0] == mpegts.SyncByte && first.PID() != mpegts.NullPID && first.HasPayload()
}

// monitorTS passes data to the transport stream monitor, and returns how many TS packets were lost: by
// RTP sequence numbers if the flow has them, or else by continuity counters.
func (f *flow) monitorTS(now pacer.Time, data []byte, missedByRTP int64) int64 {
	if missedByRTP > 0 {
		f.monitor.Lose()
	}
	before := f.monitor.Missing
	f.monitor.Arrive(now.Sub(0))
	f.framer.Write(data, true, f.putPacket)
	f.monitor.Hunting(f.framer.Skipped())
	if f.isRTP() {
		return missedByRTP
	}
	return f.monitor.Missing - before
}

// transport completes the figures of the flow's transport stream, which has the given mean rate.
func (f *flow) transport(rate Figure) *Transport {
	m, arrived := f.monitor, f.pair != nil
	f.finishFraming()
	m.Finish()
	t := &Transport{
		Packets: m.Packets, PacketSize: f.framer.Stride, SyncErrors: f.framer.SyncLosses, Missing: m.Missing,
		ContinuityErrors: int64(m.Tallies[monitor.ContinuityError].Count), NullShare: 100 * Figure(m.Nulls) / Figure(m.Packets),
		LeastMargin: knownIf(m.HasMargin, millis(m.LeastMargin)),
		Clocks:      []Clock{}, Programmes: append([]monitor.Programme{}, m.Programmes...), PIDs: []PID{}, Errors: []Error{},
	}
	errors := m.Errors()
	for _, c := range m.Clocks {
		clock := Clock{
			PID: uint16(c.PID), Count: c.PCRs, Breaks: c.Breaks,
			Accuracy: knownIf(c.Accuracy >= 0, c.Accuracy), Interval: knownIf(c.LongestInterval >= 0, millis(c.LongestInterval)),
			ArrivalJitter: knownIf(arrived && c.ArrivalJitter >= 0, millis(c.ArrivalJitter)), Offset: knownIf(arrived, c.OffsetPPM),
			hasOutliers: slices.ContainsFunc(errors, func(e *monitor.Error) bool { return e.Check == monitor.PCRAccuracyError && e.PID == c.PID }),
		}
		clock.Rate = knownIf(c.Rate > 0 && !clock.Variable(), c.Rate)
		t.Clocks = append(t.Clocks, clock)
	}
	for _, u := range m.Usage() {
		t.PIDs = append(t.PIDs, PID{u.Stream, knownIf(u.Programme != 0, int(u.Programme)), u.Packets, rate * Figure(u.Packets) / Figure(m.Packets)})
	}
	for _, e := range errors {
		t.Errors = append(t.Errors, Error{
			Check: e.Check.String(), Kind: e.Check, Priority: e.Check.Priority(), PID: knownIf(e.PID != monitor.NoPID, int(e.PID)), Count: e.Count,
			First: knownIf(f.now > 0, e.First.Seconds()), Last: knownIf(f.now > 0, e.Last.Seconds()), Detail: e.Causes.String(), Curable: e.Causes.Curable(),
		})
	}
	return t
}
