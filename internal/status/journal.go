package status

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"evenflow/stream"
)

// progressInterval is how often a stream's figures are logged when there is no status line.
const progressInterval = time.Minute

// Journal logs what happens to one stream. Give it a snapshot every second or few.
type Journal struct {
	Log *slog.Logger
	// Progress adds a line of figures now and then.
	Progress bool

	last, lastProgress stream.Stats
	lasting            []Alarm
}

// Note logs what has changed since the last snapshot, and returns the alarms.
func (j *Journal) Note(now stream.Stats) []Alarm {
	j.noteInput(&now)
	alarms := Alarms(&j.last, &now)
	j.noteAlarms(alarms)
	if j.Progress && !now.Virtual && now.Uptime-j.lastProgress.Uptime >= progressInterval {
		j.Log.Info(Line(&j.lastProgress, &now))
		j.lastProgress = now
	}
	j.last = now
	return alarms
}

func (j *Journal) noteInput(now *stream.Stats) {
	flowing := func(s *stream.Stats) bool { return s.Sender.IsValid() && s.Silence < silentAfter }
	if (now.Mode != j.last.Mode || !j.last.Sender.IsValid()) && now.Sender.IsValid() || now.Mode == stream.TS && now.TS.PacketSize != j.last.TS.PacketSize {
		j.noteFormat(now)
	}
	if now.TS.HasClockOffset && !j.last.TS.HasClockOffset || now.TS.Locked && !j.last.TS.Locked {
		j.Log.Info("following the source's clock", "offset_ppm", fmt.Sprintf("%+.1f", now.TS.ClockOffset), "locked", now.TS.Locked)
	}
	switch {
	case now.Draining || now.Virtual:
	case flowing(now) && !flowing(&j.last) && now.Sender.Port() == 0:
		j.Log.Info("receiving from a publisher")
	case flowing(now) && !flowing(&j.last):
		j.Log.Info("receiving", "from", now.Sender)
	case !flowing(now) && flowing(&j.last):
		j.Log.Warn("the input has stopped: waiting for it to come back")
	}
}

func (j *Journal) noteFormat(now *stream.Stats) {
	switch {
	case now.Mode == stream.Packets:
		j.Log.Info("found no MPEG-TS: pacing the datagrams as they are")
	case now.TS.PacketSize == 0:
	case now.TS.SourceRate > 0 || now.Rate == 0:
		j.Log.Info("found MPEG-TS: smoothing it at its own rate", "packet_size", now.TS.PacketSize, "in_rtp", now.InRTP)
	case now.Sender.IsValid():
		j.Log.Info("found MPEG-TS: making it constant, with new datagrams and PCRs; for upstream FEC, ST 2022-7, RIST or 204-byte trailers use --mode packets",
			"packet_size", now.TS.PacketSize, "in_rtp", now.InRTP)
	default:
		j.Log.Info("found MPEG-TS: making it constant", "packet_size", now.TS.PacketSize)
	}
}

func (j *Journal) noteAlarms(alarms []Alarm) {
	for _, a := range alarms {
		if !slices.Contains(j.lasting, a) {
			j.Log.Warn(a.Message, a.attributes()...)
		}
	}
	for _, a := range j.lasting {
		if !slices.Contains(alarms, a) {
			j.Log.Info("cleared", append([]any{"alarm", a.Kind}, a.attributes()...)...)
		}
	}
	j.lasting = slices.DeleteFunc(slices.Clone(alarms), func(a Alarm) bool { return !a.Lasting })
}

func (a Alarm) attributes() []any {
	if a.Output == "" {
		return nil
	}
	return []any{"output", a.Output}
}
