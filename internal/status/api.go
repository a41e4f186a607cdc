package status

import (
	"cmp"
	"slices"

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
func describe(s Snapshot, withHistory []string) apiRoot {
	root := apiRoot{knownIf(s.Link > 0, s.Link), s.ReloadFailed, []apiStream{}}
	for i := range s.Streams {
		v := &s.Streams[i]
		stats, gaps := &v.Stats, v.Stats.RecentGapError
		viewers, hasViewers := viewersOf(stats)
		a := apiStream{
			Name: v.Name, State: v.State, Sending: v.Sending(), Input: v.Config.Input, Mode: cmp.Or(stats.Mode, v.Config.Mode), Priority: v.Config.Priority,
			Rate: v.rate(), In: v.In, Out: v.Out, Fill: stats.Fill, Delay: millis(stats.Delay),
			GapError: knownIf(gaps.Count > 0, apiGapError{float64(gaps.P50) / 1e3, float64(gaps.P90) / 1e3, float64(gaps.P99) / 1e3}),
			Received: stats.Received.Datagrams, Sent: stats.Sent.Datagrams, Filler: stats.Filler, Queued: stats.Queued.Datagrams,
			Dropped: dropsOf(stats), Unpacked: stats.Unpacked, TSDropped: tsDropsOf(stats),
			LateFrames: knownIf(stats.Mode == stream.TS, stats.TS.LateFrames), ClockOffset: knownIf(stats.TS.HasClockOffset, stats.TS.ClockOffset),
			Viewers: knownIf(hasViewers, viewers.Viewers), Outputs: []apiOutput{}, Alarms: append([]Alarm{}, v.Alarms...),
		}
		for _, o := range stats.Outputs {
			a.Outputs = append(a.Outputs, apiOutput{o.Address, o.Sent, o.Full, o.Failed})
		}
		for _, address := range v.Config.Outputs {
			if len(stats.Outputs) == 0 { // it has not started
				a.Outputs = append(a.Outputs, apiOutput{Address: address})
			}
		}
		if slices.Contains(withHistory, v.Name) {
			a.History = &apiHistory{millis(stream.HistoryBin), stats.History.In[:], stats.History.Out[:]}
		}
		root.Streams = append(root.Streams, a)
	}
	return root
}

func (v *View) rate() pacer.Bitrate { return max(v.Stats.Rate, pacer.Bitrate(v.Config.Rate), 0) }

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
