package status

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"evenflow/stream"
)

// collector makes metrics from a snapshot at each scrape, so streams can come and go.
type collector struct{ snapshot func() Snapshot }

// Describe describes nothing, which makes this an unchecked collector.
func (collector) Describe(chan<- *prometheus.Desc) {}

var descriptions sync.Map // of metrics, by name

// metrics sends metrics, with labels as names and values in turn.
type metrics struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (m metrics) with(labels ...string) metrics {
	return metrics{m.out, slices.Concat(m.labels, labels)}
}

func (m metrics) add(name, help string, value float64) {
	var names, values []string
	for pair := range slices.Chunk(m.labels, 2) {
		names, values = append(names, pair[0]), append(values, strings.ToValidUTF8(pair[1], "?"))
	}
	description, known := descriptions.Load(name)
	if !known {
		description, _ = descriptions.LoadOrStore(name, prometheus.NewDesc("evenflow_"+name, help, names, nil))
	}
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	m.out <- prometheus.MustNewConstMetric(description.(*prometheus.Desc), kind, value, values...)
}

func one(truth bool) float64 {
	if truth {
		return 1
	}
	return 0
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, m := c.snapshot(), metrics{out: out}
	m.add("alive", "Whether every pacing thread answers.", one(s.Alive))
	m.add("config_last_reload_successful", "Whether the config on disk is the one in use.", one(!s.ReloadFailed))
	if s.Link > 0 {
		m.add("link_rate_bytes_per_second", "The link's ceiling, headers included.", float64(s.Link)/8)
	}
	for i := range s.Streams {
		m.with("stream", s.Streams[i].Name).stream(&s.Streams[i])
	}
}

func (m metrics) stream(v *View) {
	s := &v.Stats
	for _, state := range States {
		m.with("state", string(state)).add("stream_state", "1 for the state that the stream is in.", one(state == v.State))
	}
	m.add("stream_rate_bytes_per_second", "The rate that the stream is paced at.", float64(v.rate())/8)
	m.add("stream_received_datagrams_total", "Datagrams that reached the input.", float64(s.Received.Datagrams))
	m.add("stream_received_bytes_total", "Bytes read from the input.", float64(s.Received.Bytes))
	m.add("stream_sent_datagrams_total", "Datagrams that left, filler included.", float64(s.Sent.Datagrams))
	m.add("stream_sent_bytes_total", "Bytes that left, as the rate counts them.", float64(s.Sent.Bytes))
	m.add("stream_queued_datagrams", "Datagrams waiting.", float64(s.Queued.Datagrams))
	m.add("stream_fill_ratio", "How full the bucket is.", s.Level)
	m.add("stream_delay_seconds", "How long the latest packet waited.", s.Delay.Seconds())
	m.add("stream_written_off_seconds_total", "Time lost to stalls that was too long to repay.", s.WrittenOff.Seconds())
	for cause, n := range dropsOf(s) {
		m.with("cause", cause).add("stream_dropped_datagrams_total", "Datagrams dropped, by cause.", float64(n))
	}
	if g := s.RecentGapError; g.Count > 0 {
		for percentile, d := range map[string]time.Duration{"50": g.P50, "90": g.P90, "99": g.P99} {
			m.with("percentile", percentile).add("stream_gap_error_seconds", "Recent gap error, as the pacing thread sees it.", d.Seconds())
		}
	}
	for _, o := range s.Outputs {
		output := m.with("output", o.Address)
		output.add("output_sent_datagrams_total", "Datagrams that an output took.", float64(o.Sent))
		for cause, n := range map[string]uint64{"congested": o.Full, "failed": o.Failed} {
			output.with("cause", cause).add("output_dropped_datagrams_total", "Datagrams that an output could not send.", float64(n))
		}
	}
	if s.Unpacked > 0 {
		m.transportStream(s)
	}
	if viewers, has := viewersOf(s); has {
		m.add("viewers", "WebRTC viewers connected.", float64(viewers.Viewers))
		m.add("viewer_sent_bytes_total", "Bytes sent to viewers, retransmissions and padding included.", float64(viewers.Bytes))
		m.add("viewer_retransmitted_packets_total", "Packets sent to viewers again.", float64(viewers.Retransmitted))
		m.add("viewer_dropped_frames_total", "Frames that did not fit a viewer's bucket, or followed one that did not.", float64(viewers.FramesDropped))
	}
}

func (m metrics) transportStream(s *stream.Stats) {
	for cause, n := range tsDropsOf(s) {
		m.with("cause", cause).add("ts_dropped_packets_total", "Transport packets dropped, by cause.", float64(n))
	}
	m.add("ts_late_frames_total", "Frames that missed both their DTS and their time in the source.", float64(s.TS.LateFrames))
	m.add("ts_discontinuities_total", "PCRs flagged as a discontinuity.", float64(s.TS.Breaks))
	m.add("ts_sync_losses_total", "Times that the input lost sync.", float64(s.TS.SyncLosses))
	m.add("ts_lost_datagrams_total", "RTP packets that never reached the input.", float64(s.Lost))
	if s.TS.HasClockOffset {
		m.add("ts_clock_offset_ratio", "How fast the source's clock runs against ours; 1e-6 is one ppm.", s.TS.ClockOffset/1e6)
	}
}
