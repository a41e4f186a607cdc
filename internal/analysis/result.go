package analysis

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/words"
	"evenflow/pacer"
)

// Figure is a measurement, or NaN for one that cannot be known. JSON has null for that.
type Figure float64

// Unknown is the figure that cannot be known.
var Unknown = Figure(math.NaN())

// Known reports whether f has a value.
func (f Figure) Known() bool { return !math.IsNaN(float64(f)) && !math.IsInf(float64(f), 0) }

// MarshalJSON writes a number of at most six decimals, or null.
func (f Figure) MarshalJSON() ([]byte, error) {
	if !f.Known() {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, math.Round(float64(f)*1e6)/1e6+0, 'f', -1, 64), nil
}

// Duration converts a figure in milliseconds to a time.Duration.
func (f Figure) Duration() time.Duration { return time.Duration(math.Round(float64(f) * 1e6)) }

func millis(d time.Duration) Figure { return Figure(d) / 1e6 }

func knownIf[T ~int | ~int64 | ~uint64 | ~uint32 | ~uint8 | ~float64](known bool, value T) Figure {
	if !known {
		return Unknown
	}
	return Figure(value)
}

// Kind is what a flow carries.
type Kind string

// The kinds of flow.
const (
	RTP     Kind = "rtp"
	TSInRTP Kind = "rtp-ts"
	TS      Kind = "ts"
	UDP     Kind = "udp"
)

// Result is what one input held.
type Result struct {
	Name     string           `json:"name"`
	Frames   int64            `json:"frames"`
	Skipped  map[string]int64 `json:"skipped"`
	Warnings []string         `json:"warnings"`
	Flows    []*Flow          `json:"-"` // largest first
	// Unread is why the input was not read to its end, if it was not. It is among the warnings.
	Unread error `json:"-"`
	// Unmeasured, if set, is why some of what was read is left out of the figures. It is among the
	// warnings.
	Unmeasured error `json:"-"`
}

// Flow is the figures of one flow. Sizes and rates count UDP payload or, for a
// transport stream, TS bytes, as the relay's rate does.
type Flow struct {
	Input string `json:"input"`
	// From and To are nil for a transport stream file.
	From     *netip.AddrPort `json:"src"`
	To       *netip.AddrPort `json:"dst"`
	Kind     Kind            `json:"kind"`
	Protocol string          `json:"protocol,omitempty"` // of a plain UDP flow, if it is recognised
	SSRC     Figure          `json:"ssrc"`
	// Selector is a value of --flow that chooses this flow alone.
	Selector string `json:"flow,omitempty"`
	// Minor marks signalling and stray packets, unless the input has nothing else.
	Minor bool `json:"minor"`

	Packets    int64  `json:"packets"`
	Bytes      int64  `json:"bytes"`
	Cut        int64  `json:"cut_packets"`
	Seconds    Figure `json:"duration_s"`
	Lost       Figure `json:"lost"`
	Duplicates Figure `json:"duplicates"`
	Reordered  Figure `json:"reordered"`
	Restarts   Figure `json:"sequence_restarts"`
	// Unnumbered counts a transport stream's RTP packets that repeat the last sequence number with new content.
	Unnumbered int64 `json:"unnumbered,omitempty"`

	Rate        Rates       `json:"rate_bps"`
	Gap         Gaps        `json:"gap_ms"`
	GapError    Percentiles `json:"gap_error_ms"`
	Clumped     Figure      `json:"clumped_percent"`
	Burst       Burst       `json:"largest_burst"`
	DelayFactor Figure      `json:"delay_factor_ms"`
	LossRate    Figure      `json:"loss_rate_per_s"`

	Jitter      Jitter `json:"jitter_ms"`
	PayloadType Figure `json:"payload_type"`
	ClockRate   Figure `json:"clock_rate"`
	ClockSource string `json:"clock_rate_source,omitempty"`
	// TimestampJumps counts the steps of the RTP timestamp that time passing cannot explain. Jitter leaves them out.
	TimestampJumps Figure `json:"timestamp_jumps"`

	// CollidesWith is another sender of a transport stream to the same address and port, at the same time.
	CollidesWith *netip.AddrPort `json:"collides_with,omitempty"`

	TS      *Transport `json:"ts"`
	Verdict string     `json:"verdict"`

	Start  pacer.Time `json:"-"` // of its first packet, since 1970
	Series *Series    `json:"-"`
}

// Rates are a flow's mean rate, and its peaks over sliding windows.
type Rates struct {
	Mean      Figure `json:"mean"`
	Peak1ms   Figure `json:"peak_1ms"`
	Peak10ms  Figure `json:"peak_10ms"`
	Peak100ms Figure `json:"peak_100ms"`
	Peak1s    Figure `json:"peak_1s"`
}

// Percentiles sum up a set of times.
type Percentiles struct {
	P50 Figure `json:"p50"`
	P90 Figure `json:"p90"`
	P99 Figure `json:"p99"`
	Max Figure `json:"max"`
}

// Gaps are the times between packets.
type Gaps struct {
	Min  Figure `json:"min"`
	Mean Figure `json:"mean"`
	Percentiles
}

// Burst is a run of packets with gaps under half their nominal length.
type Burst struct {
	Packets Figure `json:"packets"`
	Bytes   Figure `json:"bytes"`
	Millis  Figure `json:"duration_ms"`
}

// Jitter is that of RFC 3550.
type Jitter struct {
	Mean Figure `json:"mean"`
	Max  Figure `json:"max"`
}

// Transport is the figures of a transport stream.
type Transport struct {
	Packets          int64   `json:"packets"`
	PacketSize       int     `json:"packet_size"`
	SyncErrors       uint64  `json:"sync_errors"`
	ContinuityErrors int64   `json:"continuity_errors"`
	Missing          int64   `json:"missing_packets"`
	NullShare        Figure  `json:"null_percent"`
	LeastMargin      Figure  `json:"least_dts_margin_ms"`
	Clocks           []Clock `json:"pcr"`

	Programmes []monitor.Programme `json:"programmes"`
	PIDs       []PID               `json:"pids"`
	// Errors are by priority, the worst first.
	Errors []Error `json:"errors"`
}

// PID is what one PID of a transport stream carried.
type PID struct {
	monitor.Stream
	Programme Figure `json:"programme"`
	Packets   int64  `json:"packets"`
	Rate      Figure `json:"rate_bps"`
}

// Error is the failures of one check of ETSI TR 101 290 on one PID. Its times are seconds from the start of the flow.
type Error struct {
	Check    string `json:"check"`
	Priority int    `json:"priority"`
	PID      Figure `json:"pid"`
	Count    uint64 `json:"count"`
	First    Figure `json:"first_s"`
	Last     Figure `json:"last_s"`
	Detail   string `json:"detail"`
	Curable  bool   `json:"cured_by_pacing"`

	// Kind is the check, as a [Bin] has it.
	Kind monitor.Check `json:"-"`
}

// Where says on which PID, how often and when the error came.
func (e Error) Where() string {
	text := words.Times(e.Count)
	if e.PID.Known() {
		text = fmt.Sprintf("PID %.0f, %s", e.PID, text)
	}
	first, last := fmt.Sprintf("%.2f", e.First), fmt.Sprintf("%.2f", e.Last)
	switch {
	case !e.First.Known():
		return text
	case first == last:
		return fmt.Sprintf("%s, at %s s", text, first)
	}
	return fmt.Sprintf("%s, from %s to %s s", text, first, last)
}

// Failures returns how many errors of priority 1 or 2 there are.
func (t *Transport) Failures() (n uint64) {
	for _, e := range t.Errors {
		if e.Priority <= 2 {
			n += e.Count
		}
	}
	return n
}

// Clock is the figures of one PCR PID.
type Clock struct {
	PID           uint16 `json:"pid"`
	Count         int64  `json:"count"`
	Breaks        int64  `json:"discontinuities"`
	Accuracy      Figure `json:"accuracy_ns"`
	Interval      Figure `json:"max_interval_ms"`
	ArrivalJitter Figure `json:"arrival_jitter_ms"`
	Offset        Figure `json:"clock_offset_ppm"`
	// Rate is the stream's by this clock, if that is constant.
	Rate Figure `json:"constant_rate_bps"`

	hasOutliers bool // a few PCRs are off, and the rest keep one rate
}

// SkippedText lists the skipped packets by reason.
func (r *Result) SkippedText() string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(r.Skipped)) {
		parts = append(parts, fmt.Sprintf("%d skipped (%s)", r.Skipped[reason], reason))
	}
	return strings.Join(parts, ", ")
}

// Main returns the flows that are not minor.
func (r *Result) Main() []*Flow {
	return slices.DeleteFunc(slices.Clone(r.Flows), func(f *Flow) bool { return f.Minor })
}

// IsTS reports whether the flow carries a transport stream.
func (f *Flow) IsTS() bool { return f.Kind == TS || f.Kind == TSInRTP }

// IsFaulty reports whether the flow has loss, or any other fault that is not one of spacing.
func (f *Flow) IsFaulty() bool { return len(faultsOf(f)) > 0 }

// Title names a flow in one line.
func (f *Flow) Title() string {
	title := map[Kind]string{RTP: "RTP", TSInRTP: "MPEG-TS in RTP", TS: "MPEG-TS", UDP: "UDP"}[f.Kind]
	if f.Protocol != "" {
		title = strings.ToUpper(f.Protocol)
	}
	if f.From != nil {
		title += fmt.Sprintf(" %v > %v", f.From, f.To)
	}
	if f.SSRC.Known() {
		title += fmt.Sprintf(", SSRC 0x%08X, payload type %.0f", uint32(f.SSRC), f.PayloadType)
	}
	return title
}
