package status

import (
	"fmt"
	"strings"
	"time"

	"evenflow/stream"
)

// Line sums up the time between two snapshots in one line.
func Line(before, now *stream.Stats) string {
	if now.Received.Datagrams == 0 {
		return "waiting for input"
	}
	d := now.Uptime - before.Uptime
	gap := "-"
	if now.RecentGapError.Count > 0 {
		gap = now.RecentGapError.P90.Round(100 * time.Nanosecond).String()
	}
	return fmt.Sprintf("in %s  out %s  fill %d%%  delay %dms  gap p90 %s  drops %d",
		rateBetween(before.Received, now.Received, d).Approx(), rateBetween(before.Sent, now.Sent, d).Approx(),
		min(100, 100*now.Queued.Bytes/now.Capacity), now.Delay.Milliseconds(), gap, now.Dropped.Total())
}

// Summary accounts for a whole run, in a few lines.
func Summary(s *stream.Stats) string {
	var b strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&b, "  %-10s %s\n", label, fmt.Sprintf(format, args...))
	}
	fmt.Fprintf(&b, "Summary of %v\n", s.Uptime.Round(100*time.Millisecond))
	line("received", "%d datagrams, %d bytes", s.Received.Datagrams, s.Received.Bytes)
	line("sent", "%d datagrams, %d bytes", s.Sent.Datagrams, s.Sent.Bytes)
	line("dropped", "%d%s", s.Dropped.Total(), byCause(s.Dropped))
	line("queued", "%d", s.Queued.Datagrams)
	line("delay", "at most %v", round(s.MaxDelay))
	if g := s.GapError; g.Count > 0 {
		line("gap error", "p50 %v, p90 %v, p99 %v, p99.9 %v", round(g.P50), round(g.P90), round(g.P99), round(g.P999))
	}
	if s.WrittenOff > 0 {
		line("stalls", "%v written off", round(s.WrittenOff))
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
