// Package status tells people how their streams are doing. It learns everything
// by comparing snapshots of a stream's statistics, so however slowly it is read,
// the pacing thread does not notice.
package status

import (
	"fmt"
	"slices"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/stats"
	"evenflow/pacer"
	"evenflow/stream"
)

// silentAfter is how long without input counts as the input having stopped.
const silentAfter = 2 * time.Second

// Alarm is something that is wrong with a stream, and what to do about it.
type Alarm struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`          // any text from the user or the network is quoted
	Output  string `json:"output,omitempty"` // the output concerned, if any
	// Lasting marks a state, logged when it begins and ends. Other alarms count
	// a loss, and are logged each second that it goes on.
	Lasting bool `json:"-"`
}

// Alarms returns what went wrong between two snapshots.
func Alarms(before, now *stream.Stats) []Alarm {
	var alarms []Alarm
	raise := func(kind, format string, args ...any) *Alarm {
		alarms = append(alarms, Alarm{Kind: kind, Message: fmt.Sprintf(format, args...)})
		return &alarms[len(alarms)-1]
	}
	dropped := func(c stream.Cause) uint64 { return now.Dropped[c] - before.Dropped[c] }

	// With data waiting all along, only the link keeps a stream below its rate.
	squeezed := now.Linked && now.Mode == stream.Packets && before.Queued.Datagrams > 1 && now.Queued.Datagrams >= before.Queued.Datagrams*9/10 &&
		rateBetween(before.Sent, now.Sent, now.Uptime-before.Uptime) < now.Rate*9/10 && now.Level > 0.5
	starved := now.Linked && before.Queued.Datagrams > 0 && now.Sent == before.Sent && !now.HeldBack && now.Rate > 10*stream.MinRate && !now.Draining
	const linkRemedy = "the link is full, and gives this stream less than its rate: raise the link's rate or this stream's priority or, if every CPU is busy, free one"
	switch n := dropped(stream.Overflow); {
	case now.Virtual: // a conversion tells of it once, at its end
	case n > 0 && (squeezed || starved):
		raise("overflow", "the bucket overflowed and dropped %d packets: %s", n, linkRemedy)
	case squeezed || starved:
		raise("link", linkRemedy).Lasting = true
	case n > 0:
		raise("overflow", "the bucket overflowed and dropped %d packets: %s", n, overflowRemedy(now))
	}
	if err := stats.TSOverload(before, now); err != nil && !now.Virtual {
		raise("late", "%v", err)
	}
	if n := dropped(stream.Kernel); n > 0 {
		raise("kernel", "the kernel dropped %d datagrams before they were read: raise net.core.rmem_max and the input's buffer_size, or free some CPU", n)
	}
	if dropped(stream.Filtered) > 0 {
		raise("filtered", "ignoring a sender that is not in the input's sources").Lasting = true
	}
	if dropped(stream.OtherSender) > 0 {
		raise("second_sender", "ignoring a second sender, %v, until the first falls silent: stop one of them, or give each a port", now.Intruder).Lasting = true
	}
	if dropped(stream.NotTS) > 0 {
		raise("not_ts", "ignoring datagrams that are no transport stream: have the encoder send one (ffmpeg -f mpegts), or use packets mode").Lasting = true
	}
	if lost, late := now.Lost-before.Lost, dropped(stream.TooLate); lost+late > 0 {
		raise("loss", "RTP packets are missing (%d) or came too late (%d): check the network, or raise the latency", lost, late)
	}
	// Joining a stream in the middle of a packet is no fault.
	if n := now.TS.Garbage - before.TS.Garbage; n > 204 || now.TS.SyncLosses > before.TS.SyncLosses {
		raise("sync", "skipped %d bytes that were in no transport packet: the input is losing data or has garbage in it", n)
	}
	if now.TS.Variable && now.TS.Irregular > before.TS.Irregular {
		raise("variable", "%v", stream.ErrVariable)
	}
	if now.TS.Slips > before.TS.Slips {
		raise("slip", "the input came too late to play in time, so the output has a discontinuity, and its latency has grown to lose nothing: check the network and that the encoder runs in real time, or raise the latency")
	}
	if now.TS.Discards > before.TS.Discards {
		raise("discard", "the backlog was discarded, %s", stats.DiscardCause)
	}
	if n := now.TS.IgnoredPCRs - before.TS.IgnoredPCRs; n > 0 {
		raise("bad_pcr", "ignored PCRs that disagree with those around them (%d): check the encoder, and the link for errors", n)
	}
	if now.TS.Seeking {
		raise("steering", "the source's clock is so far off that the delay is at risk, so the output's is changing faster than the standard allows: check both machines' clocks, or raise the latency").Lasting = true
	}
	if warning := now.TS.MisfitWarning(); warning != "" {
		raise("misfit", "%s", warning).Lasting = true
	}
	if now.Unnumbered > before.Unnumbered {
		raise("sequence", "the sender's RTP sequence number does not count, so its packets are taken as they come, and cannot be put back in order: mend the sender").Lasting = true
	}
	if lost := now.WrittenOff - before.WrittenOff; now.TS.Stalls > before.TS.Stalls {
		remedy := "check that the machine is not overloaded or paused"
		if now.Linked {
			remedy = "check that the link has room, and that the machine is not overloaded or paused"
		}
		raise("stall", "sending stalled for %v, so the output has a discontinuity, and its latency has grown to lose nothing: %s", meter.Round(lost), remedy)
	} else if lost > 0 {
		raise("stall", "sending fell behind by more than can be made up, and %v was written off: if the machine is busy, lower the encoder's priority with nice, or use real-time priority here", meter.Round(lost))
	}
	if dropped(stream.NotRTP) > 0 {
		raise("not_rtp", "ignoring datagrams that are not RTP, which cannot be filled: find their sender, or leave out fill").Lasting = true
	}
	if now.HeldBack {
		raise("held_back", "the stream is constant, and the link has no room to reserve its rate, so it is held back: raise the link's rate, lower this one, or use packets mode").Lasting = true
	}
	if now.Fault != nil {
		raise("fault", "%v", now.Fault).Lasting = true
	}
	if n := now.RTCP.Limited - before.RTCP.Limited; n > 0 {
		raise("rtcp", "dropped %d RTCP packets over their 5%% share of the rate: find what floods the port", n)
	}
	for _, o := range now.Outputs {
		var was stream.OutputStats
		if i := slices.IndexFunc(before.Outputs, func(b stream.OutputStats) bool { return b.Address == o.Address }); i >= 0 && before.Outputs[i].Sent <= o.Sent {
			was = before.Outputs[i]
		}
		if o.WebRTC.Fault != "" {
			a := raise("unplayable", "%s", o.WebRTC.Fault)
			a.Output, a.Lasting = o.Address, true
		}
		if n := o.WebRTC.FramesDropped - was.WebRTC.FramesDropped; n > 0 {
			raise("viewer_overflow", "viewers' buckets were full, and frames were dropped (%d): raise the rate or the buffer, or lower the encoder's rate", n).Output = o.Address
		}
		if n := o.Full - was.Full; o.Full > was.Full {
			raise("congested", "dropped %d datagrams as the way out is congested: lower the rate, or check the link", n).Output = o.Address
		}
		if n := o.Failed - was.Failed; o.Down {
			a := raise("output_down", "an output is down, and is being tried again: %v", o.LastError)
			a.Output, a.Lasting = o.Address, true
		} else if o.Failed > was.Failed {
			raise("send", "could not send %d datagrams: %v", n, o.LastError).Output = o.Address
		}
		if o.Unheard {
			a := raise("unheard", "nothing is listening at an output: start the receiver, and it will get the stream")
			a.Output, a.Lasting = o.Address, true
		}
	}
	return alarms
}

func overflowRemedy(s *stream.Stats) string {
	rate := s.RateAdvised()
	buffer := s.BufferNeeded*11/10/1000 + 1
	switch {
	case rate <= s.Rate:
		return "the rate is enough, but a stall, a full link, tiny packets or ones larger than the buffer filled it: raise the buffer"
	case s.BufferNeeded > 0 && rate > 2*s.Rate:
		return fmt.Sprintf("a burst, or a stall of this machine, needed a buffer of %dkB; with this buffer, this input needs a rate of %v", buffer, rate)
	case s.BufferNeeded > 0:
		return fmt.Sprintf("this input needs a rate of %v, not %v; or, if it was a burst, a buffer of %dkB", rate, s.Rate, buffer)
	}
	return fmt.Sprintf("this input needs a rate of %v, not %v", rate, s.Rate)
}

func rateBetween(before, now stream.Count, d time.Duration) pacer.Bitrate {
	return pacer.BitrateOf(now.Bytes-before.Bytes, d)
}
