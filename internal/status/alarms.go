// Package status tells people how their streams are doing. It learns everything
// by comparing snapshots of a stream's statistics, so however slowly it is read,
// the pacing thread does not notice.
package status

import (
	"fmt"
	"slices"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/stats"
	"evenflow/internal/words"
	"evenflow/pacer"
	"evenflow/stream"
)

// silentAfter is how long without input counts as the input having stopped.
const silentAfter = 2 * time.Second

// Alarm is something that is wrong with a stream, and what to do about it.
type Alarm struct {
	Kind    string
	Message string // any text from the user or the network is quoted
	Output  string // the output concerned, if any
	// Check and Priority are those of TR 101 290, for an error in a transport stream.
	Check    string
	Priority int
	// Count is how many packets, frames or errors it concerns since the snapshot before, and Ago is when it began, if that is known.
	Count uint64
	Ago   time.Duration
	// Lasting marks a state, which is on show for just as long as it holds. Other alarms count a loss.
	Lasting bool
}

// NoInput is the alarm for an input that has stopped.
var NoInput = Alarm{Kind: "no_input", Message: "the input has stopped: waiting for it to come back", Lasting: true}

func (a Alarm) sameAs(b Alarm) bool {
	return a.Kind == b.Kind && a.Output == b.Output && a.Check == b.Check
}

// harmless are the kinds of alarm that do not mean that content is being lost or spoilt on air.
var harmless = []string{
	"unheard", "filtered", "second_sender", "rtcp", "viewer_overflow", "bad_pcr", "steering", "misfit", "sequence", "input_error", "no_input", "reload",
}

func (a Alarm) harms() bool { return !slices.Contains(harmless, a.Kind) && a.Priority <= 1 }

// Severity is how much an event matters.
type Severity int

// The severities.
const (
	Info    Severity = iota
	Warning          // the output is unharmed
	Error            // it is harmed, or there is none
)

// MarshalText writes a severity's name.
func (s Severity) MarshalText() ([]byte, error) {
	return []byte([...]string{"info", "warning", "error"}[s]), nil
}

// Severity returns Warning or Error.
func (a Alarm) Severity() Severity {
	if a.harms() || a.Kind == NoInput.Kind {
		return Error
	}
	return Warning
}

// comparison gathers the alarms between two snapshots.
type comparison struct {
	before, now *stream.Stats
	alarms      []Alarm
}

// Alarms returns what went wrong between two snapshots.
func Alarms(before, now *stream.Stats) []Alarm {
	c := comparison{before: before, now: now}
	c.compareRate()
	c.compareInput()
	for i := range now.Inputs {
		c.compareCommand(&now.Inputs[i].Command)
	}
	c.compareTransportStream()
	c.compareChecks()
	for i := range now.Outputs {
		c.compareOutput(&now.Outputs[i], earlier(before, &now.Outputs[i]))
	}
	if now.Fault != nil {
		c.holds(true, "fault", now.Fault.Error())
	}
	return c.alarms
}

// counts raises an alarm for a loss, unless n is 0. It returns the alarm, for more to be set.
func (c *comparison) counts(n uint64, kind, format string, args ...any) *Alarm {
	if n == 0 {
		return new(Alarm)
	}
	c.alarms = append(c.alarms, Alarm{Kind: kind, Message: fmt.Sprintf(format, args...), Count: n})
	return &c.alarms[len(c.alarms)-1]
}

// holds raises an alarm for a state, if it holds.
func (c *comparison) holds(state bool, kind, message string) *Alarm {
	if !state {
		return new(Alarm)
	}
	c.alarms = append(c.alarms, Alarm{Kind: kind, Message: message, Lasting: true})
	return &c.alarms[len(c.alarms)-1]
}

func (c *comparison) dropped(cause stream.Cause) uint64 {
	return c.now.Dropped[cause] - c.before.Dropped[cause]
}

// ignores raises an alarm for as long as datagrams are dropped for a cause.
func (c *comparison) ignores(cause stream.Cause, kind, message string) {
	c.holds(c.dropped(cause) > 0, kind, message).Count = c.dropped(cause)
}

func (c *comparison) compareRate() {
	before, now := c.before, c.now
	if now.Virtual { // a conversion tells of it once, at its end
		return
	}
	// With data waiting all along, only the link keeps a stream below its rate.
	squeezed := now.Linked && now.Mode == stream.Packets && before.Queued.Datagrams > 1 && now.Queued.Datagrams >= before.Queued.Datagrams*9/10 &&
		rateBetween(before.Sent, now.Sent, now.Uptime-before.Uptime) < now.Rate*9/10 && now.Level > 0.5
	starved := now.Linked && before.Queued.Datagrams > 0 && now.Sent == before.Sent && !now.HeldBack && now.Rate > 10*stream.MinRate && !now.Draining
	remedy, n := overflowRemedy(now), c.dropped(stream.Overflow)
	if squeezed || starved {
		remedy = "the link is full, and gives this stream less than its rate: raise the link's rate or this stream's priority or, if every CPU is busy, free one"
		c.holds(n == 0, "link", remedy)
	}
	c.counts(n, "overflow", "the bucket overflowed and dropped %s: %s", words.Count(n, "packet"), remedy)
	if err := stats.TSOverload(before, now); err != nil {
		c.counts(err.LateFrames+err.Overflows+err.Dropped, "late", "%v", err)
	}
	c.holds(now.HeldBack, "held_back", "the stream is constant, and the link has no room to reserve its rate, so it is held back: raise the link's rate, lower this one, or use packets mode").
		Count = now.Withheld - before.Withheld

	lost, stalls := now.WrittenOff-before.WrittenOff, now.TS.Stalls-before.TS.Stalls
	if remedy = "check that the machine is not overloaded or paused"; now.Linked {
		remedy = "check that the link has room, and that the machine is not overloaded or paused"
	}
	c.counts(stalls, "stall", "sending stalled for %v, so the output has a discontinuity, and its latency has grown to lose nothing: %s", meter.Round(lost), remedy).Ago = lost
	if stalls == 0 && lost > 0 {
		c.counts(1, "stall", "sending fell behind by more than can be made up, and %v was written off: if the machine is busy, lower the encoder's priority with nice, or use real-time priority here",
			meter.Round(lost)).Ago = lost
	}
}

func (c *comparison) compareInput() {
	before, now := c.before, c.now
	// A transport stream may come seconds at a time, so its input has stopped only once all that came has left.
	if i := slices.IndexFunc(now.Inputs, hasStopped); i >= 0 && !now.Virtual && (now.Mode != stream.TS || !sentContent(before, now)) {
		c.holds(true, NoInput.Kind, NoInput.Message).Ago = now.Inputs[i].Silence
	}
	c.holds(now.Detected && now.Mode == stream.Packets && now.TS.Received > 0 && now.Received != before.Received, "format",
		"the input is no longer a transport stream, so its datagrams go out as they are: check the encoder or, if that is meant, set the mode to packets")
	n := c.dropped(stream.Kernel)
	c.counts(n, "kernel", "the kernel dropped %s unread: raise net.core.rmem_max and the input's buffer_size, or free some CPU", words.Count(n, "datagram"))
	c.ignores(stream.Filtered, "filtered", "ignoring a sender that is not in the input's sources")
	c.ignores(stream.OtherSender, "second_sender", "ignoring a second sender, "+now.Intruder.String()+", until the first falls silent: stop one of them, or give each a port")
	c.ignores(stream.NotTS, "not_ts", "ignoring datagrams that are no transport stream: have the encoder send one (ffmpeg -f mpegts), or use packets mode")
	c.ignores(stream.NotRTP, "not_rtp", "ignoring datagrams that are not RTP, which cannot be filled: find their sender, or leave out fill")
	lost, late := now.Lost-before.Lost, c.dropped(stream.TooLate)
	c.counts(lost+late, "loss", "RTP packets are missing (%d) or came too late (%d): check the network, or raise the latency", lost, late)
	c.holds(now.Unnumbered > before.Unnumbered, "sequence",
		"the sender's RTP sequence number does not count, so its packets are taken as they come, and cannot be put back in order: mend the sender")
	n = now.RTCP.Limited - before.RTCP.Limited
	c.counts(n, "rtcp", "dropped %s over RTCP's 5%% share of the rate: find what floods the port", words.Count(n, "RTCP packet"))
}

func (c *comparison) compareCommand(command *stream.CommandStats) {
	n := command.Failures - earlierCommand(c.before, command).Failures
	if n > 0 || command.Down {
		c.alarms = append(c.alarms, Alarm{Kind: "command", Message: fmt.Sprint("starting the command again, as ", command.LastError), Count: n, Lasting: command.Down})
	}
}

// earlierCommand returns a command's state in an earlier snapshot, or zeros if it is new since.
func earlierCommand(before *stream.Stats, command *stream.CommandStats) stream.CommandStats {
	for _, was := range before.Inputs {
		if was.Command.Opened.Equal(command.Opened) {
			return was.Command
		}
	}
	return stream.CommandStats{}
}

func hasStopped(in stream.InputStats) bool {
	return in.Received.Datagrams > 0 && in.Silence >= silentAfter && !in.Ended
}

func (c *comparison) compareTransportStream() {
	before, now := &c.before.TS, &c.now.TS
	// Joining a stream in the middle of a packet is no fault.
	if n := now.Garbage - before.Garbage; n > 204 || now.SyncLosses > before.SyncLosses {
		c.counts(max(n, 1), "sync", "skipped %s between transport packets: the input is losing data or has garbage in it", words.Count(n, "byte"))
	}
	if now.Variable {
		c.counts(now.Irregular-before.Irregular, "variable", "%v", stream.ErrVariable)
	}
	c.counts(now.Slips-before.Slips, "slip", "the input came too late to play in time, so the output has a discontinuity, and its latency has grown to lose nothing: "+
		"check the network and that the encoder runs in real time, or raise the latency")
	c.counts(now.Discards-before.Discards, "discard", "the backlog was discarded, %s", stats.DiscardCause)
	n := now.IgnoredPCRs - before.IgnoredPCRs
	c.counts(n, "bad_pcr", "ignored PCRs that disagree with those around them (%d): check the encoder, and the link for errors", n)
	c.holds(now.Seeking, "steering",
		"the source's clock is so far off that the delay is at risk, so the output's is changing faster than the standard allows: check both machines' clocks, or raise the latency")
	warning := now.MisfitWarning()
	c.holds(warning != "", "misfit", warning)
}

// compareChecks raises an alarm for each error of priority 1 or 2, but for those of priority 2 that pacing cures. The
// decoder's buffers have alarms of their own, and an output with no content is known to lack all that the checks ask for.
func (c *comparison) compareChecks() {
	before, now := &c.before.Monitor, &c.now.Monitor
	raise := func(kind, where string, check monitor.Check, was, is *monitor.Tally, remedy string) {
		if is.PID != monitor.NoPID {
			where += fmt.Sprint(", on PID ", is.PID)
		}
		if is.Others {
			where += " and other PIDs"
		}
		c.alarms = append(c.alarms, Alarm{
			Kind: kind, Check: check.String(), Priority: check.Priority(), Count: is.Count - was.Count,
			Message: fmt.Sprintf("%v %s: %v: %s", check, where, is.Causes, remedy),
		})
	}
	hadInput := !slices.ContainsFunc(c.before.Inputs, hasStopped) || c.before.TS.Queued > 0
	for check := range monitor.BufferError {
		in, out := &now.Input[check], &now.Output[check]
		if in.Serial > before.Input[check].Serial && (check.Priority() == 1 || !in.Causes.Curable()) {
			raise("input_error", "in the input", check, &before.Input[check], in, "check the encoder, and the network before this machine")
		}
		if out.Serial > before.Output[check].Serial && hadInput && sentContent(c.before, c.now) {
			raise("output_error", "on air", check, &before.Output[check], out, "if the input has it too, mend it there, and otherwise see this stream's other alarms")
		}
	}
}

func (c *comparison) compareOutput(o *stream.OutputStats, was stream.OutputStats) {
	first := len(c.alarms)
	c.holds(o.WebRTC.Fault != "", "unplayable", o.WebRTC.Fault)
	n := o.WebRTC.FramesDropped - was.WebRTC.FramesDropped
	c.counts(n, "viewer_overflow", "viewers' buckets were full, and frames were dropped (%d): raise the rate or the buffer, or lower the encoder's rate", n)
	n = o.Full - was.Full
	c.counts(n, "congested", "dropped %s as the way out is congested: lower the rate, or check the link", words.Count(n, "datagram"))
	if n = o.Failed - was.Failed; o.Down {
		c.holds(true, "output_down", fmt.Sprint("an output is down, and is being tried again: ", o.LastError)).Count = n
	} else {
		c.counts(n, "send", "could not send %s: %v", words.Count(n, "datagram"), o.LastError)
	}
	c.holds(o.Unheard, "unheard", "nothing is listening at an output: start the receiver, and it will get the stream")
	for i := first; i < len(c.alarms); i++ {
		c.alarms[i].Output = o.Address
	}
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
