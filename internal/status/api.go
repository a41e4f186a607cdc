package status

import (
	"cmp"
	"slices"

	"evenflow/internal/stats"
)

// describe returns the JSON of /api/streams. A stream has its history if it is among those named.
func describe(s Snapshot, withHistory []string) object {
	streams := []object{}
	for i := range s.Streams {
		v := &s.Streams[i]
		stream := describeStream(v)
		if slices.Contains(withHistory, v.Name) {
			stream["history"] = object{"bin_ms": millis(stats.HistoryBin), "in_bytes": v.Stats.History.In[:], "out_bytes": v.Stats.History.Out[:]}
		}
		streams = append(streams, stream)
	}
	root := object{"link_bps": nil, "reload_failed": s.ReloadFailed, "streams": streams}
	if s.Link > 0 {
		root["link_bps"] = int64(s.Link)
	}
	return root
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
		describedOutputs = append(describedOutputs, addToJSON(object{"address": outputs[i].Address}, outputFigures, &outputs[i]))
	}
	return addToJSON(object{
		"name": v.Name, "state": v.State, "sending": v.Sending(), "input": v.Input, "mode": cmp.Or(v.Stats.Mode, v.Mode), "priority": v.Priority,
		"inputs": describedInputs, "outputs": describedOutputs, "alarms": append([]Alarm{}, v.Alarms...),
	}, streamFigures, v)
}
