package status

import (
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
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
	m.add("config_last_reload_successful", "Whether the config on disk is the one in use.", one(s.ReloadError == nil))
	if s.Link > 0 {
		m.add("link_rate_bytes_per_second", "The link's ceiling, headers included.", float64(s.Link)/8)
	}
	for i := range s.Streams {
		m.with("stream", s.Streams[i].Name).stream(&s.Streams[i])
	}
}

func (m metrics) stream(v *View) {
	for _, state := range States {
		m.with("state", string(state)).add("stream_state", "1 for the state that the stream is in.", one(state == v.State))
	}
	addFigures(m, streamFigures, v)
	for i := range v.Stats.Inputs {
		addFigures(m.with("input", v.Stats.Inputs[i].Address), inputFigures, &v.Stats.Inputs[i])
	}
	for i := range v.Stats.Outputs {
		addFigures(m.with("output", v.Stats.Outputs[i].Address), outputFigures, &v.Stats.Outputs[i])
	}
}

func addFigures[T any](m metrics, figures []figure[T], of *T) {
	for i := range figures {
		switch f := &figures[i]; {
		case f.metric == "" || !f.isKnown(of):
		case f.label.name != "":
			m.with(f.label.name, f.label.value).add(f.metric, f.help, f.inMetrics(of))
		default:
			m.add(f.metric, f.help, f.inMetrics(of))
		}
	}
}
