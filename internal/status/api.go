package status

import (
	"cmp"
	"slices"

	"evenflow/internal/stats"
	"evenflow/pacer"
	"evenflow/stream"
)

// The types here are the JSON of /api/streams. A nil pointer is a figure that is not known.

type apiRoot struct {
	LinkRate     *pacer.Bitrate `json:"link_bps"`
	ReloadFailed bool           `json:"reload_failed"`
	Streams      []apiStream    `json:"streams"`
}

type apiStream struct {
	Name     string          `json:"name"`
	State    State           `json:"state"`
	Sending  bool            `json:"sending"`
	Input    string          `json:"input"`
	Mode     stream.Mode     `json:"mode"`
	Priority stream.Priority `json:"priority"`

	Rate pacer.Bitrate `json:"rate_bps"`
	In   pacer.Bitrate `json:"in_bps"`
	Out  pacer.Bitrate `json:"out_bps"`

	Fill     float64      `json:"fill"`
	Delay    float64      `json:"delay_ms"`
	GapError *apiGapError `json:"gap_error_us"`

	Received uint64            `json:"received"`
	Sent     uint64            `json:"sent"`
	Filler   uint64            `json:"filler"`
	Queued   uint64            `json:"queued"`
	Dropped  map[string]uint64 `json:"dropped"`

	Unpacked    uint64            `json:"unpacked"`
	TSDropped   map[string]uint64 `json:"ts_packets_dropped"`
	LateFrames  *uint64           `json:"late_frames"`
	ClockOffset *float64          `json:"clock_offset_ppm"`
	Viewers     *int64            `json:"viewers"`

	Outputs []apiOutput `json:"outputs"`
	Alarms  []Alarm     `json:"alarms"`
	History *apiHistory `json:"history,omitempty"`
}

type apiGapError struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
}

type apiOutput struct {
	Address   string `json:"address"`
	Sent      uint64 `json:"sent"`
	Congested uint64 `json:"congested"`
	Failed    uint64 `json:"failed"`
}

type apiHistory struct {
	Bin float64  `json:"bin_ms"`
	In  []uint32 `json:"in_bytes"`
	Out []uint32 `json:"out_bytes"`
}

func knownIf[T any](known bool, value T) *T {
	if !known {
		return nil
	}
	return &value
}

// describe gives every stream, with its history if it is among those named.
func describe(all Snapshot, withHistory []string) apiRoot {
	root := apiRoot{knownIf(all.Link > 0, all.Link), all.ReloadFailed, []apiStream{}}
	for i := range all.Streams {
		v := &all.Streams[i]
		s, gaps := &v.Stats, v.Stats.RecentGapError
		viewers, hasViewers := viewersOf(s)
		a := apiStream{
			Name: v.Name, State: v.State, Sending: v.Sending(), Input: v.Input, Mode: cmp.Or(s.Mode, v.Mode), Priority: v.Priority,
			Rate: v.rate(), In: v.In, Out: v.Out, Fill: s.Level, Delay: millis(s.Delay),
			GapError: knownIf(gaps.Count > 0, apiGapError{float64(gaps.P50) / 1e3, float64(gaps.P90) / 1e3, float64(gaps.P99) / 1e3}),
			Received: s.Received.Datagrams, Sent: s.Sent.Datagrams, Filler: s.Filler, Queued: s.Queued.Datagrams,
			Dropped: dropsOf(s), Unpacked: s.Unpacked, TSDropped: tsDropsOf(s),
			LateFrames: knownIf(s.Mode == stream.TS, s.TS.LateFrames), ClockOffset: knownIf(s.TS.HasClockOffset, s.TS.ClockOffset),
			Viewers: knownIf(hasViewers, viewers.Viewers), Outputs: []apiOutput{}, Alarms: append([]Alarm{}, v.Alarms...),
		}
		for _, o := range s.Outputs {
			a.Outputs = append(a.Outputs, apiOutput{o.Address, o.Sent, o.Full, o.Failed})
		}
		for _, address := range v.Outputs {
			if len(s.Outputs) == 0 { // it has not started
				a.Outputs = append(a.Outputs, apiOutput{Address: address})
			}
		}
		if slices.Contains(withHistory, v.Name) {
			a.History = &apiHistory{millis(stats.HistoryBin), s.History.In[:], s.History.Out[:]}
		}
		root.Streams = append(root.Streams, a)
	}
	return root
}

func (v *View) rate() pacer.Bitrate { return max(v.Stats.Rate, pacer.Bitrate(v.Rate), 0) }

func dropsOf(s *stream.Stats) map[string]uint64 {
	drops := map[string]uint64{"held_back": s.Withheld}
	for cause, n := range s.Dropped {
		drops[stream.Cause(cause).String()] = n
	}
	return drops
}

func tsDropsOf(s *stream.Stats) map[string]uint64 {
	if s.Unpacked == 0 {
		return nil
	}
	return map[string]uint64{"overflow": s.TS.Overflow, "discarded": s.TS.Discarded}
}

// viewersOf sums over a stream's whep:// outputs, and reports whether it has any.
func viewersOf(s *stream.Stats) (sum stream.ViewerStats, has bool) {
	for _, o := range s.Outputs {
		has = has || o.HasViewers
		sum.Viewers += o.WebRTC.Viewers
		sum.Packets += o.WebRTC.Packets
		sum.Bytes += o.WebRTC.Bytes
		sum.Retransmitted += o.WebRTC.Retransmitted
		sum.FramesDropped += o.WebRTC.FramesDropped
	}
	return sum, has
}
