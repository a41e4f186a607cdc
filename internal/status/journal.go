package status

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"evenflow/stream"
)

const (
	// progressInterval is how often a stream's figures are logged when there is no status line.
	progressInterval = time.Minute
	// latencyNoise is a change of latency that jitter explains.
	latencyNoise = 100 * time.Millisecond
)

// Journal logs what happens to one stream. Give it a snapshot every second or few.
type Journal struct {
	Log *slog.Logger
	// Progress adds a line of figures now and then.
	Progress bool

	last, lastProgress stream.Stats
	ongoing            []heldAlarm   // those that are logged only when they begin and end
	latency            time.Duration // as last logged
}

// Note logs what has changed since the last snapshot, and returns the alarms.
func (j *Journal) Note(now stream.Stats) []Alarm {
	for i := range now.Inputs {
		j.noteCommand(&now.Inputs[i].Command)
	}
	j.noteInput(&now)
	alarms := Alarms(&j.last, &now)
	j.noteAlarms(alarms, now.Uptime)
	if j.Progress && !now.Virtual && now.Uptime-j.lastProgress.Uptime >= progressInterval {
		j.Log.Info(Line(&j.lastProgress, &now))
		j.lastProgress = now
	}
	j.last = now
	return alarms
}

// noteCommand logs what a command has written to stderr, as far as that has been kept.
func (j *Journal) noteCommand(command *stream.CommandStats) {
	fresh := command.Lines - earlierCommand(&j.last, command).Lines
	kept := min(fresh, uint64(len(command.LastLines)))
	if fresh > kept {
		j.Log.Info("the command wrote more to stderr than is logged", "lines_left_out", fresh-kept)
	}
	for _, line := range command.LastLines[len(command.LastLines)-int(kept):] {
		j.Log.Info("the command says", "line", line)
	}
}

func (j *Journal) noteInput(now *stream.Stats) {
	if (now.Mode != j.last.Mode || !hasDatagrams(&j.last)) && hasDatagrams(now) || now.Mode == stream.TS && now.TS.PacketSize != j.last.TS.PacketSize {
		j.noteFormat(now)
	}
	if now.TS.HasClockOffset && !j.last.TS.HasClockOffset || now.TS.HasClockOffset && now.TS.Locked && j.last.TS.Seeking {
		j.Log.Info("following the source's clock", "offset_ppm", fmt.Sprintf("%+.1f", now.TS.ClockOffset), "locked", now.TS.Locked)
	}
	j.noteLatency(now.TS.Latency)
	if now.Draining || now.Virtual {
		return
	}
	flowing := func(in stream.InputStats) bool {
		return !in.ByteStream && in.Received.Datagrams > 0 && in.Silence < silentAfter
	}
	for _, in := range now.Inputs {
		was := slices.ContainsFunc(j.last.Inputs, func(last stream.InputStats) bool { return last.Address == in.Address && flowing(last) })
		switch {
		case flowing(in) && !was && in.Sender.IsValid():
			j.Log.Info("receiving", "from", in.Sender)
		case flowing(in) && !was:
			j.Log.Info("receiving", "input", in.Address)
		}
	}
}

// noteLatency logs a live transport stream's latency each time that it has changed by half.
func (j *Journal) noteLatency(latency time.Duration) {
	switch {
	case latency <= 0:
		return
	case j.latency == 0 && latency < time.Second:
	case latency > j.latency*3/2+latencyNoise:
		j.Log.Warn("the latency has grown, to cover input that came late or in a burst", "latency", latency.Round(time.Millisecond))
	case latency < j.latency*2/3-latencyNoise:
		j.Log.Info("the latency has come down", "latency", latency.Round(time.Millisecond))
	default:
		return
	}
	j.latency = latency
}

// hasDatagrams reports whether datagrams have come, as opposed to nothing, or the bytes of a file or pipe.
func hasDatagrams(s *stream.Stats) bool {
	return slices.ContainsFunc(s.Inputs, func(in stream.InputStats) bool { return !in.ByteStream && in.Received.Datagrams > 0 })
}

func (j *Journal) noteFormat(now *stream.Stats) {
	switch {
	case now.Mode == stream.Packets && !now.Detected:
		j.Log.Info("pacing the datagrams as they are")
	case now.Mode == stream.Packets:
		j.Log.Info("found no MPEG-TS: pacing the datagrams as they are")
	case now.TS.PacketSize == 0:
	case now.TS.SourceRate > 0 || now.Rate == 0:
		j.Log.Info("found MPEG-TS: smoothing it at its own rate", "packet_size", now.TS.PacketSize, "in_rtp", now.InRTP)
	case hasDatagrams(now):
		j.Log.Info("found MPEG-TS: making it constant, with new datagrams and PCRs; for upstream FEC, ST 2022-7, RIST or 204-byte trailers use --mode packets",
			"packet_size", now.TS.PacketSize, "in_rtp", now.InRTP)
	default:
		j.Log.Info("found MPEG-TS: making it constant", "packet_size", now.TS.PacketSize)
	}
}

// noteAlarms logs a loss each time that it is seen. A state, or a run of errors in a transport stream, is logged when it begins and ends.
func (j *Journal) noteAlarms(alarms []Alarm, now time.Duration) {
	for _, a := range alarms {
		i := slices.IndexFunc(j.ongoing, func(h heldAlarm) bool { return h.sameAs(a) })
		if i < 0 || a.Lasting && j.ongoing[i].Message != a.Message {
			j.Log.Warn(a.Message, a.attributes()...)
		}
		held := heldAlarm{a, now}
		if !a.Lasting {
			held.until += alarmLife
		}
		if i >= 0 {
			held.Count += j.ongoing[i].Count
			j.ongoing[i] = held
		} else if a.Lasting || a.Check != "" {
			j.ongoing = append(j.ongoing, held)
		}
	}
	j.ongoing = slices.DeleteFunc(j.ongoing, func(h heldAlarm) bool {
		if now > h.until {
			j.logCleared(h.Alarm)
		}
		return now > h.until
	})
}

func (j *Journal) logCleared(a Alarm) {
	attributes := append([]any{"alarm", a.Kind}, a.attributes()...)
	if a.Count > 0 {
		attributes = append(attributes, "count", a.Count)
	}
	j.Log.Info("cleared", attributes...)
}

func (a Alarm) attributes() []any {
	switch {
	case a.Output != "":
		return []any{"output", a.Output}
	case a.Check != "":
		return []any{"check", a.Check, "priority", a.Priority}
	}
	return nil
}
