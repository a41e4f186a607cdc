package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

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
		droppedBefore(now)+outputTotals(&stream.Stats{}, now).failed, 100*now.Level, now.Delay.Milliseconds(), gap)
	if now.Mode == stream.TS {
		line = strings.Replace(line, "  fill", fmt.Sprintf("  late %d  fill", now.TS.LateFrames), 1)
	}
	if v := (&View{Stats: *now}); hasViewers(v) {
		line = fmt.Sprintf("viewers %d  %s", viewerCount(v), line)
	}
	if now.TS.HasClockOffset {
		line += fmt.Sprintf("  clock %+.1f ppm", now.TS.ClockOffset)
	}
	return line
}

// Summary accounts for a whole run, in a few lines.
func Summary(s *stream.Stats) string {
	lines := linesOf(streamFigures, &View{Stats: *s})
	if s.Mode == stream.TS && !hasDatagrams(s) { // reads of a file are no datagrams
		lines = slices.DeleteFunc(lines, func(l textLine) bool {
			return slices.Contains([]string{"received", "sent", "dropped", "queued"}, l.label)
		})
	}
	for i := range s.Outputs {
		if o := &s.Outputs[i]; o.Full+o.Failed > 0 {
			for _, l := range linesOf(outputFigures, o) {
				lines = append(lines, textLine{l.label, fmt.Sprintf("%q %s", o.Address, l.text)})
			}
		}
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Summary of %v\n", s.Uptime.Round(100*time.Millisecond))
	for _, l := range lines {
		fmt.Fprintf(&b, "  %-10s %s\n", l.label, l.text)
	}
	return b.String()
}
