package status

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/words"
	"evenflow/pacer"
)

// figure describes one statistic of a T. It appears in each form that it has a name for.
type figure[T any] struct {
	// value returns a number, a bool or, for text alone, a string. Its type is its unit.
	value func(*T) any
	// known, if set, says whether there is such a figure now.
	known func(*T) bool

	// json is its key, or a group's key and its own with a dot between. A key that ends in _ms or _us gives a time's unit.
	json string
	// metric is its name after "evenflow_". Figures that differ only by label share one.
	metric string
	label  label
	help   string

	// line is the label of its line in the summary, and text its part of that line.
	line, text string
	// noun, if set, follows the number there, in the singular or the plural.
	noun string
	// quiet leaves it out of the summary at zero, and aside puts it in brackets at the end of its line.
	quiet, aside bool
}

type label struct{ name, value string }

// ppm is a ratio in parts per million.
type ppm float64

// when gives each of some figures one condition for being known.
func when[T any](known func(*T) bool, figures []figure[T]) []figure[T] {
	for i := range figures {
		figures[i].known = known
	}
	return figures
}

func (f *figure[T]) isKnown(of *T) bool { return f.known == nil || f.known(of) }

// inJSON returns the figure as the API gives it.
func (f *figure[T]) inJSON(of *T) any {
	switch value := f.value(of).(type) {
	case time.Duration:
		if strings.Contains(f.json, "_us") {
			return float64(value) / 1e3
		}
		return millis(value)
	case pacer.Bitrate:
		return int64(value)
	default:
		return value
	}
}

// inMetrics returns the figure in Prometheus's base units: seconds, bytes and ratios.
func (f *figure[T]) inMetrics(of *T) float64 {
	switch value := f.value(of).(type) {
	case time.Duration:
		return value.Seconds()
	case pacer.Bitrate:
		return float64(value) / 8
	case ppm:
		return float64(value) / 1e6
	case bool:
		return one(value)
	default:
		return reflect.ValueOf(value).Convert(reflect.TypeFor[float64]()).Float()
	}
}

// inText returns the figure's part of its line, or "" if it has nothing to say.
func (f *figure[T]) inText(of *T) string {
	if f.line == "" || !f.isKnown(of) {
		return ""
	}
	value := f.value(of)
	if f.quiet && reflect.ValueOf(value).IsZero() {
		return ""
	}
	if d, ok := value.(time.Duration); ok {
		value = meter.Round(d)
	} else if f.noun != "" {
		value = words.Count(int64(f.inMetrics(of)), f.noun)
	}
	return fmt.Sprintf(f.text, value)
}

// object is a JSON object.
type object = map[string]any

// addToJSON adds figures to an object, and returns it. One that is not known is null, and so is a group of none that are.
func addToJSON[T any](to object, figures []figure[T], of *T) object {
	for i := range figures {
		f := &figures[i]
		key, member, inGroup := strings.Cut(f.json, ".")
		switch _, there := to[key]; {
		case f.json == "":
		case !f.isKnown(of):
			if !there {
				to[key] = nil
			}
		case inGroup:
			group, ok := to[key].(object)
			if !ok {
				group = object{}
				to[key] = group
			}
			group[member] = f.inJSON(of)
		default:
			to[key] = f.inJSON(of)
		}
	}
	return to
}

// textLine is one labelled line of a summary.
type textLine struct{ label, text string }

// linesOf returns the lines that figures make, in the order of each one's first figure.
func linesOf[T any](figures []figure[T], of *T) (lines []textLine) {
	var labels []string
	texts, asides := map[string]string{}, map[string][]string{}
	for i := range figures {
		f := &figures[i]
		switch text := f.inText(of); {
		case text == "":
		case f.aside:
			asides[f.line] = append(asides[f.line], text)
		case texts[f.line] == "":
			labels, texts[f.line] = append(labels, f.line), strings.TrimLeft(text, ",;: ")
		default:
			texts[f.line] += text
		}
	}
	for _, label := range labels {
		if len(asides[label]) > 0 {
			texts[label] += " (" + strings.Join(asides[label], ", ") + ")"
		}
		lines = append(lines, textLine{label, texts[label]})
	}
	return lines
}
