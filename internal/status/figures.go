package status

import (
	"fmt"
	"slices"
	"time"

	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/stats"
	"evenflow/internal/words"
	"evenflow/pacer"
)

// The tables in this file describe every statistic, for the JSON, the metrics and the summary.
// To add one, add its field to package stats and a row here.

// Conditions under which a stream's figures are known.
func isTS(v *View) bool         { return v.Stats.Mode == stats.TS }
func hasTS(v *View) bool        { return v.Stats.Unpacked > 0 }
func hasMargin(v *View) bool    { return v.Stats.TS.HasMargin }
func hasOffset(v *View) bool    { return v.Stats.TS.HasClockOffset }
func hasRTCP(v *View) bool      { return v.Stats.RTCP != stats.RTCP{} }
func hasRecentGap(v *View) bool { return v.Stats.RecentGapError.Count > 0 }
func hasGap(v *View) bool       { return v.Stats.GapError.Count > 0 && !v.Stats.Virtual }

func hasViewers(v *View) bool {
	return slices.ContainsFunc(v.Stats.Outputs, func(o stats.Output) bool { return o.HasViewers })
}

// viewers sums over a stream's whep:// outputs.
func viewers[N uint64 | int64](of func(*stats.Viewers) N) func(*View) any {
	return func(v *View) any {
		var sum N
		for i := range v.Stats.Outputs {
			sum += of(&v.Stats.Outputs[i].WebRTC)
		}
		return sum
	}
}

// stat reads a figure from a view's statistics.
func stat[N any](of func(*stats.Stream) N) func(*View) any {
	return func(v *View) any { return of(&v.Stats) }
}

type (
	streamFigure = figure[View]
	st           = stats.Stream
)

var streamFigures = slices.Concat(rateFigures, datagramFigures, dropFigures(), viewerFigures, tsFigures, checkFigures(), timingFigures, rtcpFigures)

var rateFigures = []streamFigure{
	{json: "rate_bps", metric: "stream_rate_bytes_per_second", help: "The rate that the stream is paced at.",
		value: func(v *View) any { return max(v.Stats.Rate, pacer.Bitrate(v.Rate), 0) }},
	{json: "in_bps", value: func(v *View) any { return v.In }},
	{json: "out_bps", value: func(v *View) any { return v.Out }},
	{json: "wire_bps", value: func(v *View) any { return v.Wire }},
	{json: "reserved_bps", metric: "stream_reserved_bytes_per_second", help: "What the stream holds of the link, headers included.",
		known: func(v *View) bool { return v.Stats.Linked }, value: stat(func(s *st) pacer.Bitrate { return s.Reserved })},
	{json: "fill", metric: "stream_fill_ratio", help: "How full the bucket is.", value: stat(func(s *st) float64 { return s.Level })},
}

var datagramFigures = []streamFigure{
	{json: "received", metric: "stream_received_datagrams_total", help: "Datagrams that reached the input.",
		line: "received", text: "%v", noun: "datagram", value: stat(func(s *st) uint64 { return s.Received.Datagrams })},
	{json: "received_bytes", metric: "stream_received_bytes_total", help: "Bytes read from the input.",
		line: "received", text: ", %v", noun: "byte", value: stat(func(s *st) pacer.Size { return s.Received.Bytes })},
	{json: "sent", metric: "stream_sent_datagrams_total", help: "Datagrams that left, filler included.",
		line: "sent", text: "%v", noun: "datagram", value: stat(func(s *st) uint64 { return s.Sent.Datagrams })},
	{json: "sent_bytes", metric: "stream_sent_bytes_total", help: "Bytes that left, as the rate counts them.",
		line: "sent", text: ", %v", noun: "byte", value: stat(func(s *st) pacer.Size { return s.Sent.Bytes })},
	{line: "dropped", text: "%v", value: stat(func(s *st) string {
		text := fmt.Sprint(s.Dropped.Total() + s.Withheld)
		if packets := s.TS.Overflow + s.TS.Discarded + s.TS.Incomplete; packets > 0 {
			text = fmt.Sprintf("%s, and %s", words.Count(packets, "TS packet"), words.Count(s.Dropped.Total()+s.Withheld, "whole datagram"))
		}
		if n := outputTotals(&st{}, s).failed; n > 0 {
			text = fmt.Sprintf("%d at the outputs; before them, %s", n, text)
		}
		return text
	})},
	{json: "queued", metric: "stream_queued_datagrams", help: "Datagrams waiting.",
		line: "queued", text: "%v", value: stat(func(s *st) uint64 { return s.Queued.Datagrams })},
	{json: "filler", metric: "stream_filler_datagrams_total", help: "Padding packets among the datagrams that left.",
		line: "filler", text: "%v of those sent", quiet: true, value: stat(func(s *st) uint64 { return s.Filler })},
	{json: "unpacked", value: stat(func(s *st) uint64 { return s.Unpacked })},
}

func dropFigures() (figures []streamFigure) {
	add := func(cause string, count func(*st) uint64) {
		figures = append(figures, streamFigure{
			json: "dropped." + cause, metric: "stream_dropped_datagrams_total", label: label{"cause", cause}, help: "Datagrams dropped, by cause.",
			line: "dropped", text: cause + " %v", quiet: true, aside: true, value: stat(count),
		})
	}
	for cause := range stats.Cause(len(stats.Drops{})) {
		add(cause.String(), func(s *st) uint64 { return s.Dropped[cause] })
	}
	add("held_back", func(s *st) uint64 { return s.Withheld })
	return figures
}

var viewerCount = viewers(func(v *stats.Viewers) int64 { return v.Viewers })

var viewerFigures = when(hasViewers, []streamFigure{
	{json: "viewers", metric: "viewers", help: "WebRTC viewers connected.", value: viewerCount},
	{json: "webrtc.packets", metric: "viewer_sent_packets_total", help: "Packets sent to viewers, retransmissions and padding included.",
		line: "viewers", text: "were sent %v", noun: "packet", value: viewers(func(v *stats.Viewers) uint64 { return v.Packets })},
	{json: "webrtc.bytes", metric: "viewer_sent_bytes_total", help: "Bytes sent to viewers, retransmissions and padding included.",
		value: viewers(func(v *stats.Viewers) uint64 { return v.Bytes })},
	{json: "webrtc.retransmitted", metric: "viewer_retransmitted_packets_total", help: "Packets sent to viewers again.",
		line: "viewers", text: ", %v of them again", value: viewers(func(v *stats.Viewers) uint64 { return v.Retransmitted })},
	{json: "webrtc.frames_dropped", metric: "viewer_dropped_frames_total", help: "Frames that did not fit a viewer's bucket, or followed one that did not.",
		line: "viewers", text: "; frames dropped %v", value: viewers(func(v *stats.Viewers) uint64 { return v.FramesDropped })},
	{json: "webrtc.frames_damaged", metric: "viewer_damaged_frames_total", help: "Frames kept from viewers as they lost a packet on the way here, or followed one that did.",
		line: "viewers", text: ", frames damaged on the way here %v", value: viewers(func(v *stats.Viewers) uint64 { return v.FramesDamaged })},
})

const (
	tsDropHelp = "Transport packets dropped, by cause."
	raiseHelp  = "Discontinuities made to raise the latency, by whether the input was late or sending stalled."
)

var tsFigures = append(when(hasTS, []streamFigure{
	{json: "ts.received", metric: "ts_received_packets_total", help: "Transport packets found in the input.",
		line: "TS in", text: "%v", noun: "packet", value: stat(func(s *st) uint64 { return s.TS.Received })},
	{json: "ts.sent", metric: "ts_sent_packets_total", help: "Transport packets of the input that were sent.",
		line: "TS in", text: ": %v sent", value: stat(func(s *st) uint64 { return s.TS.Sent })},
	{json: "ts.nulls_removed", metric: "ts_removed_nulls_total", help: "Null packets of the input that were left out.",
		line: "TS in", text: ", %v left out", noun: "null", value: stat(func(s *st) uint64 { return s.TS.Nulls })},
	{json: "ts_packets_dropped.overflow", metric: "ts_dropped_packets_total", label: label{"cause", "overflow"}, help: tsDropHelp,
		line: "TS in", text: ", %v overflowed", value: stat(func(s *st) uint64 { return s.TS.Overflow })},
	{json: "ts_packets_dropped.discarded", metric: "ts_dropped_packets_total", label: label{"cause", "discarded"}, help: tsDropHelp,
		line: "TS in", text: ", %v discarded", value: stat(func(s *st) uint64 { return s.TS.Discarded })},
	{json: "ts.read_ahead", metric: "ts_read_ahead_packets_total", help: "Those of the discarded packets that had only been read ahead of a file that was stopped or replaced.",
		line: "TS in", text: " (%v only read ahead)", quiet: true, value: stat(func(s *st) uint64 { return s.TS.ReadAhead })},
	{json: "ts_packets_dropped.incomplete", metric: "ts_dropped_packets_total", label: label{"cause", "incomplete"}, help: tsDropHelp,
		line: "TS in", text: ", %v of frames cut at a join", quiet: true, value: stat(func(s *st) uint64 { return s.TS.Incomplete })},
	{json: "ts.queued", metric: "ts_queued_packets", help: "Transport packets waiting.",
		line: "TS in", text: ", %v queued", value: stat(func(s *st) uint64 { return s.TS.Queued })},

	{line: "TS out", text: "%v", value: stat(func(s *st) string { return fmt.Sprintf("%d bytes at %v", s.Sent.Bytes, s.Rate) })},
	{json: "ts.nulls_added", metric: "ts_added_nulls_total", help: "Null packets added to keep the rate.",
		line: "TS out", text: "; nulls added %v", value: stat(func(s *st) uint64 { return s.TS.InsertedNulls })},
	{json: "ts.pcrs_added", metric: "ts_added_pcrs_total", help: "PCR packets added to keep PCRs 40 ms apart at most.",
		line: "TS out", text: ", PCRs added %v", value: stat(func(s *st) uint64 { return s.TS.InsertedPCRs })},
	{json: "ts.tables_added", metric: "ts_added_tables_total", help: "PATs and PMTs repeated to keep them 500 ms apart at most.",
		line: "TS out", text: ", tables added %v", quiet: true, value: stat(func(s *st) uint64 { return s.TS.RepeatedTables })},
	{json: "ts.discontinuities", metric: "ts_discontinuities_total", help: "PCRs flagged as a discontinuity.",
		line: "TS out", text: ", discontinuities %v", value: stat(func(s *st) uint64 { return s.TS.Breaks })},

	{json: "ts.buffer_overflows", metric: "ts_buffer_overflows_total", help: "Packets sent with no room in a hardware decoder, so that a frame would not be late.",
		line: "overflowed", text: "a hardware decoder's buffer by %v", noun: "packet", quiet: true, value: stat(func(s *st) uint64 { return s.TS.Overflows })},
	{json: "ts.ignored_pcrs", metric: "ts_ignored_pcrs_total", help: "PCRs of the input that disagreed with those around them.",
		line: "ignored", text: "%v", noun: "wrong PCR", quiet: true, value: stat(func(s *st) uint64 { return s.TS.IgnoredPCRs })},
	{json: "ts.latency_raises.input", metric: "ts_latency_raises_total", label: label{"cause", "input"}, help: raiseHelp,
		line: "late input", text: "raised the latency, with %v", noun: "discontinuity", quiet: true, value: stat(func(s *st) uint64 { return s.TS.Slips })},
	{json: "ts.latency_raises.stall", metric: "ts_latency_raises_total", label: label{"cause", "stall"}, help: raiseHelp,
		value: stat(func(s *st) uint64 { return s.TS.Stalls })},
	{json: "ts.discards", metric: "ts_discards_total", help: "Times that the backlog was discarded at the maximum latency.",
		value: stat(func(s *st) uint64 { return s.TS.Discards })},
	{json: "ts.latency_ms", metric: "ts_latency_seconds", help: "How long the earliest packets of a live source wait.",
		value: stat(func(s *st) time.Duration { return s.TS.Latency })},
	{json: "ts.unnumbered_datagrams", metric: "ts_unnumbered_datagrams_total", help: "RTP packets that repeated the last sequence number with new content.",
		value: stat(func(s *st) uint64 { return s.Unnumbered })},
	{json: "ts.garbage_bytes", metric: "ts_garbage_bytes_total", help: "Bytes of the input that were in no packet.",
		line: "garbage", text: "%v skipped", noun: "byte", quiet: true, value: stat(func(s *st) uint64 { return s.TS.Garbage })},
	{json: "ts.sync_losses", metric: "ts_sync_losses_total", help: "Times that the input lost sync.",
		line: "garbage", text: "; sync losses %v", quiet: true, value: stat(func(s *st) uint64 { return s.TS.SyncLosses })},
	{json: "ts.irregular_intervals", metric: "ts_irregular_intervals_total", help: "PCR intervals that were off the source's own rate.",
		line: "irregular", text: "%v off that rate", noun: "PCR interval", quiet: true, value: stat(func(s *st) uint64 { return s.TS.Irregular })},
	{json: "ts.lost_datagrams", metric: "ts_lost_datagrams_total", help: "RTP packets that never reached the input.",
		line: "lost", text: "%v on the way here", noun: "RTP packet", quiet: true, value: stat(func(s *st) uint64 { return s.Lost })},
}),
	streamFigure{json: "ts.least_margin_ms", metric: "ts_least_dts_margin_seconds", help: "The least time by which a frame has beaten its DTS: of video, if there is any.", known: hasMargin,
		line: "DTS margin", text: "at least %v", value: stat(func(s *st) time.Duration { return s.TS.LeastMargin.Round(time.Millisecond) })},
	streamFigure{json: "ts.source_margin_ms", metric: "ts_source_dts_margin_seconds", help: "The same in the source.", known: hasMargin,
		line: "DTS margin", text: "in the source, %v", aside: true, value: stat(func(s *st) time.Duration { return s.TS.SourceMargin.Round(time.Millisecond) })},
	streamFigure{json: "late_frames", metric: "ts_late_frames_total", help: "Frames that missed both their DTS and their time in the source.",
		known: func(v *View) bool { return isTS(v) || hasTS(v) }, line: "late", text: "%v", noun: "frame", value: stat(func(s *st) uint64 { return s.TS.LateFrames })},
	streamFigure{json: "clock_offset_ppm", metric: "ts_clock_offset_ratio", help: "How fast the source's clock runs against ours; 1e-6 is one ppm.", known: hasOffset,
		line: "clock", text: "the source's runs at %+.1f ppm", value: stat(func(s *st) ppm { return ppm(s.TS.ClockOffset) })},
)

func checkFigures() (figures []streamFigure) {
	add := func(side, line string, tallies func(*st) *monitor.Tallies) {
		for check := range monitor.Checks {
			figures = append(figures, streamFigure{
				json: fmt.Sprintf("ts_%s_errors.%v", side, check), metric: "ts_" + side + "_errors_total", label: label{"check", check.String()},
				help: "Errors of ETSI TR 101 290 in the " + side + ".", known: func(v *View) bool { return hasTS(v) && !v.Stats.Virtual },
				line: line, text: ", " + check.String() + " %v", quiet: true, value: stat(func(s *st) uint64 { return tallies(s)[check].Count }),
			})
		}
	}
	add("input", "errors in", func(s *st) *monitor.Tallies { return &s.Monitor.Input })
	add("output", "errors out", func(s *st) *monitor.Tallies { return &s.Monitor.Output })
	return figures
}

const gapHelp = "Recent gap error, as the pacing thread sees it."

var timingFigures = []streamFigure{
	{json: "delay_ms", metric: "stream_delay_seconds", help: "How long the latest packet waited.", value: stat(func(s *st) time.Duration { return s.Delay })},
	{json: "max_delay_ms", metric: "stream_max_delay_seconds", help: "The longest that a packet has waited.",
		line: "delay", text: "at most %v", quiet: true, value: stat(func(s *st) time.Duration { return s.MaxDelay })},
	{json: "gap_error_us.p50", metric: "stream_gap_error_seconds", label: label{"percentile", "50"}, help: gapHelp, known: hasRecentGap,
		value: stat(func(s *st) time.Duration { return s.RecentGapError.P50 })},
	{json: "gap_error_us.p90", metric: "stream_gap_error_seconds", label: label{"percentile", "90"}, help: gapHelp, known: hasRecentGap,
		value: stat(func(s *st) time.Duration { return s.RecentGapError.P90 })},
	{json: "gap_error_us.p99", metric: "stream_gap_error_seconds", label: label{"percentile", "99"}, help: gapHelp, known: hasRecentGap,
		value: stat(func(s *st) time.Duration { return s.RecentGapError.P99 })},
	{line: "gap error", text: "p50 %v", known: hasGap, value: stat(func(s *st) time.Duration { return s.GapError.P50 })},
	{line: "gap error", text: ", p90 %v", known: hasGap, value: stat(func(s *st) time.Duration { return s.GapError.P90 })},
	{line: "gap error", text: ", p99 %v", known: hasGap, value: stat(func(s *st) time.Duration { return s.GapError.P99 })},
	{line: "gap error", text: ", p99.9 %v", known: hasGap, value: stat(func(s *st) time.Duration { return s.GapError.P999 })},
	{json: "written_off_ms", metric: "stream_written_off_seconds_total", help: "Time lost to stalls that was too long to repay.",
		line: "stalls", text: "%v written off", quiet: true, value: stat(func(s *st) time.Duration { return s.WrittenOff })},
}

const rtcpHelp = "RTCP datagrams, by what became of them."

var rtcpFigures = when(hasRTCP, []streamFigure{
	{json: "rtcp.forwarded", metric: "rtcp_datagrams_total", label: label{"outcome", "forwarded"}, help: rtcpHelp,
		line: "RTCP", text: "%v forwarded", value: stat(func(s *st) uint64 { return s.RTCP.Forwarded })},
	{json: "rtcp.returned", metric: "rtcp_datagrams_total", label: label{"outcome", "returned"}, help: rtcpHelp,
		line: "RTCP", text: ", %v returned", value: stat(func(s *st) uint64 { return s.RTCP.Returned })},
	{json: "rtcp.limited", metric: "rtcp_datagrams_total", label: label{"outcome", "limited"}, help: rtcpHelp,
		line: "RTCP", text: ", %v over the limit", value: stat(func(s *st) uint64 { return s.RTCP.Limited })},
	{json: "rtcp.stray", metric: "rtcp_datagrams_total", label: label{"outcome", "stray"}, help: rtcpHelp,
		line: "RTCP", text: ", %v stray", value: stat(func(s *st) uint64 { return s.RTCP.Stray })},
})

const inputDropHelp = "Datagrams that an input dropped, by cause."

var inputFigures = []figure[stats.Input]{
	{json: "received", metric: "input_received_datagrams_total", help: "Datagrams that reached an input.", value: func(in *stats.Input) any { return in.Received.Datagrams }},
	{json: "received_bytes", metric: "input_received_bytes_total", help: "Bytes read from an input.", value: func(in *stats.Input) any { return in.Received.Bytes }},
	{json: "dropped.kernel", metric: "input_dropped_datagrams_total", label: label{"cause", "kernel"}, help: inputDropHelp, value: func(in *stats.Input) any { return in.Kernel }},
	{json: "dropped.filtered", metric: "input_dropped_datagrams_total", label: label{"cause", "filtered"}, help: inputDropHelp, value: func(in *stats.Input) any { return in.Filtered }},
	{json: "silence_ms", metric: "input_silence_seconds", help: "How long it is since an input last had data.",
		known: func(in *stats.Input) bool { return in.Received.Bytes > 0 }, value: func(in *stats.Input) any { return in.Silence }},
	{json: "command.starts", metric: "input_command_starts_total", help: "Times that an input's command was started.",
		known: hasCommand, value: func(in *stats.Input) any { return in.Command.Starts }},
	{json: "command.failures", metric: "input_command_failures_total", help: "Times that an input's command failed, or wrote nothing.",
		known: hasCommand, value: func(in *stats.Input) any { return in.Command.Failures }},
	{json: "command.stderr_lines", metric: "input_command_stderr_lines_total", help: "Lines that an input's command wrote to stderr.",
		known: hasCommand, value: func(in *stats.Input) any { return in.Command.Lines }},
}

func hasCommand(in *stats.Input) bool { return in.HasCommand }

const outputDropHelp = "Datagrams that an output could not send."

var outputFigures = []figure[stats.Output]{
	{json: "sent", metric: "output_sent_datagrams_total", help: "Datagrams that an output took.", value: func(o *stats.Output) any { return o.Sent }},
	{json: "offered", metric: "output_offered_datagrams_total", help: "Datagrams that an output was given, in their turn.", value: func(o *stats.Output) any { return o.Offered.Datagrams }},
	{json: "offered_wire_bytes", metric: "output_offered_wire_bytes_total", help: "Their size on the wire, with IP and UDP headers.", value: func(o *stats.Output) any { return o.Offered.Bytes }},
	{json: "congested", metric: "output_dropped_datagrams_total", label: label{"cause", "congested"}, help: outputDropHelp,
		line: "output", text: "lost %v to congestion", value: func(o *stats.Output) any { return o.Full }},
	{json: "failed", metric: "output_dropped_datagrams_total", label: label{"cause", "failed"}, help: outputDropHelp,
		line: "output", text: " and %v to errors", value: func(o *stats.Output) any { return o.Failed }},
	{json: "down", metric: "output_down", help: "Whether an output is down, and being tried again.", value: func(o *stats.Output) any { return o.Down }},
}
