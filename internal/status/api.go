package status

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"time"

	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/stats"
)

// mostListed is how many events one answer has.
const mostListed = 1000

// chosen is the streams that a query names for one purpose.
type chosen map[string]bool

func choose(names []string) chosen {
	c := chosen{}
	for _, name := range names {
		c[name] = true
	}
	return c
}

// describe returns the JSON of /api/streams. A stream has its history and its hour if the query names it for those.
func describe(s Snapshot, query url.Values, now time.Time) object {
	streams, withHistory, withHour := []object{}, choose(query["history"]), choose(query["hour"])
	for i := range s.Streams {
		v := &s.Streams[i]
		stream := describeStream(v)
		if withHistory[v.Name] {
			stream["history"] = object{"bin_ms": millis(stats.HistoryBin), "in_bytes": v.Stats.History.In[:], "out_bytes": v.Stats.History.Out[:]}
		}
		if withHour[v.Name] {
			stream["hour"] = v.Record.hour(now)
		}
		streams = append(streams, stream)
	}
	root := object{
		"alive": s.Alive, "stopping": s.Stopping, "link_bps": nil, "streams": streams,
		"reload_failed": s.ReloadError != nil, "reload_error": nil, "reload_failed_at": nil,
	}
	if s.Link > 0 {
		root["link_bps"] = int64(s.Link)
	}
	if s.ReloadError != nil {
		root["reload_error"], root["reload_failed_at"] = s.ReloadError.Error(), timestamp(s.ReloadAt)
	}
	return root
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z07:00") }

// describeEvents returns the JSON of /api/events: the newest events of the chosen streams, or of all, newest first.
func describeEvents(s Snapshot, only chosen, now time.Time) object {
	type listed struct {
		Event
		stream string
	}
	var all []listed
	newest := func() {
		slices.SortStableFunc(all, func(a, b listed) int { return b.Start.Compare(a.Start) })
		all = all[:min(len(all), mostListed)]
	}
	for _, v := range s.Streams {
		if len(only) > 0 && !only[v.Name] {
			continue
		}
		for _, e := range slices.Backward(v.Record.Events(now)) {
			all = append(all, listed{e, v.Name})
		}
		if len(all) > 4*mostListed {
			newest()
		}
	}
	newest()
	events := []object{}
	for _, e := range all {
		described := describeAlarm(e.Alarm)
		maps.Copy(described, object{"stream": e.stream, "start": timestamp(e.Start), "duration_s": e.Length.Round(time.Millisecond).Seconds(), "count": e.Count, "active": e.Open})
		if !e.IsAlarm {
			described["severity"] = Info
		}
		events = append(events, described)
	}
	return object{"events": events}
}

func describeAlarm(a Alarm) object {
	described := object{"kind": a.Kind, "message": a.Message, "severity": a.Severity()}
	if a.Output != "" {
		described["output"] = a.Output
	}
	if a.Check != "" {
		described["check"], described["priority"] = a.Check, a.Priority
	}
	return described
}

func describeStream(v *View) object {
	inputs, outputs := v.Stats.Inputs, v.Stats.Outputs
	if len(outputs) == 0 { // it has not started
		inputs = []stats.Input{{Address: v.Input}}
		for _, address := range v.Outputs {
			outputs = append(outputs, stats.Output{Address: address})
		}
	}
	describedInputs, describedOutputs := []object{}, []object{}
	for i := range inputs {
		described := addToJSON(object{"address": inputs[i].Address, "sender": nil}, inputFigures, &inputs[i])
		if inputs[i].Sender.IsValid() {
			described["sender"] = inputs[i].Sender
		}
		describedInputs = append(describedInputs, described)
	}
	for i := range outputs {
		describedOutputs = append(describedOutputs, addToJSON(object{"address": outputs[i].Address, "unheard": outputs[i].Unheard}, outputFigures, &outputs[i]))
	}
	alarms := []object{}
	for _, a := range v.Alarms {
		alarms = append(alarms, describeAlarm(a))
	}
	return addToJSON(object{
		"name": v.Name, "state": v.State, "sending": v.Sending(), "input": v.Input, "mode": cmp.Or(v.Stats.Mode, v.Mode), "priority": v.Priority,
		"draining": v.Stats.Draining && v.State != Stopped, "inputs": describedInputs, "outputs": describedOutputs, "alarms": alarms,
		"programmes": append([]monitor.Programme{}, v.Stats.Monitor.Programmes...),
	}, streamFigures, v)
}
