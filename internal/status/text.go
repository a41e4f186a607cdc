package status

import (
	"fmt"
	"strings"
	"time"

	"evenflow/internal/meter"
	"evenflow/stream"
)

// Line sums up the time between two snapshots in one line.
func Line(before, now *stream.Stats) string {
	if now.Received.Datagrams == 0 {
		return "waiting for input"
	}
	if now.Virtual {
		return fmt.Sprintf("converted %v", now.Uptime.Round(time.Second))
	}
	d := now.Uptime - before.Uptime
	gap := "-"
	if now.RecentGapError.Count > 0 {
		gap = now.RecentGapError.P90.Round(100 * time.Nanosecond).String()
	}
	line := fmt.Sprintf("in %s  out %s  drops %d  fill %.0f%%  delay %dms  gap p90 %s",
		rateBetween(before.Received, now.Received, d).Approx(), rateBetween(before.Sent, now.Sent, d).Approx(),
		now.Dropped.Total()+now.TS.Overflow, 100*now.Level, now.Delay.Milliseconds(), gap)
	if now.Mode == stream.TS {
		line = strings.Replace(line, "  fill", fmt.Sprintf("  late %d  fill", now.TS.LateFrames), 1)
	}
	if viewers, has := viewersOf(now); has {
		line = fmt.Sprintf("viewers %d  %s", viewers.Viewers, line)
	}
	if now.TS.HasClockOffset {
		line += fmt.Sprintf("  clock %+.1f ppm", now.TS.ClockOffset)
	}
	return line
}

// summary is a list of labelled lines.
type summary struct{ strings.Builder }

func (b *summary) line(label, format string, args ...any) {
	fmt.Fprintf(b, "  %-10s %s\n", label, fmt.Sprintf(format, args...))
}

// Summary accounts for a whole run, in a few lines.
func Summary(s *stream.Stats) string {
	var b summary
	line := b.line
	fmt.Fprintf(&b, "Summary of %v\n", s.Uptime.Round(100*time.Millisecond))
	if hasDatagrams(s) || s.Mode != stream.TS {
		line("received", "%d datagrams, %d bytes", s.Received.Datagrams, s.Received.Bytes)
		line("sent", "%d datagrams, %d bytes", s.Sent.Datagrams, s.Sent.Bytes)
		if lost := s.TS.Overflow + s.TS.Discarded; lost > 0 {
			line("dropped", "%d whole datagrams%s, and %d TS packets", s.Dropped.Total(), byCause(s.Dropped), lost)
		} else {
			line("dropped", "%d%s", s.Dropped.Total(), byCause(s.Dropped))
		}
		line("queued", "%d", s.Queued.Datagrams)
	}
	if s.Filler > 0 {
		line("filler", "%d of those sent", s.Filler)
	}
	if v, has := viewersOf(s); has {
		line("viewers", "were sent %d packets, %d of them again; frames dropped %d", v.Packets, v.Retransmitted, v.FramesDropped)
	}
	if s.Unpacked > 0 {
		b.transportStream(s)
	}
	if s.MaxDelay > 0 {
		line("delay", "at most %v", meter.Round(s.MaxDelay))
	}
	if g := s.GapError; g.Count > 0 && !s.Virtual {
		line("gap error", "p50 %v, p90 %v, p99 %v, p99.9 %v", meter.Round(g.P50), meter.Round(g.P90), meter.Round(g.P99), meter.Round(g.P999))
	}
	if s.WrittenOff > 0 {
		line("stalls", "%v written off", meter.Round(s.WrittenOff))
	}
	if r := s.RTCP; r != (stream.RTCPStats{}) {
		line("RTCP", "%d forwarded, %d returned, %d over the limit, %d stray", r.Forwarded, r.Returned, r.Limited, r.Stray)
	}
	for _, o := range s.Outputs {
		if o.Full+o.Failed > 0 {
			line("output", "%q lost %d to congestion and %d to errors", o.Address, o.Full, o.Failed)
		}
	}
	return b.String()
}

func (b *summary) transportStream(s *stream.Stats) {
	ts := &s.TS
	b.line("TS in", "%d packets: %d sent, %d nulls left out, %d overflowed, %d discarded, %d queued",
		ts.Received, ts.Sent, ts.Nulls, ts.Overflow, ts.Discarded, ts.Queued)
	b.line("TS out", "%d bytes at %v; nulls added %d, PCRs added %d, discontinuities %d",
		s.Sent.Bytes, s.Rate, ts.InsertedNulls, ts.InsertedPCRs, ts.Breaks)
	if ts.Garbage > 0 {
		b.line("garbage", "%d bytes skipped; sync losses %d", ts.Garbage, ts.SyncLosses)
	}
	if ts.Irregular > 0 {
		b.line("irregular", "%d PCR intervals were off that rate", ts.Irregular)
	}
	if s.Lost > 0 {
		b.line("lost", "%d RTP packets before they reached us", s.Lost)
	}
	if ts.HasMargin {
		b.line("DTS margin", "at least %v (in the source, %v)", ts.LeastMargin.Round(time.Millisecond), ts.SourceMargin.Round(time.Millisecond))
	}
	b.line("late", "%d frames", ts.LateFrames)
	if ts.HasClockOffset {
		b.line("clock", "the source's runs at %+.1f ppm", ts.ClockOffset)
	}
}

func byCause(drops stream.Drops) string {
	var parts []string
	for cause, n := range drops {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%v %d", stream.Cause(cause), n))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
