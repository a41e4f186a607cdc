package config

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"evenflow/internal/endpoint"
	"evenflow/pacer"
	"evenflow/stream"
)

// reader fills structs from TOML's tables. The TOML library would stop at the
// first fault, pass over unknown keys, and read 300 as so many nanoseconds.
type reader struct {
	path   string
	lines  lines
	faults []fault
	unread map[placedKey]bool
	names  []string // of the streams
}

type fault struct {
	at   place
	key  string
	line int
	err  error
}

// faultf records a fault, unless the key's value was never read and this may only follow from that.
func (r *reader) faultf(at place, key, format string, args ...any) {
	if !r.unread[placedKey{at, key}] {
		r.faults = append(r.faults, fault{at, key, r.lines.find(at, key), fmt.Errorf(format, args...)})
	}
}

// cannotRead records a fault that leaves a key with no value.
func (r *reader) cannotRead(at place, key string, err error) {
	r.faultf(at, key, "%w", err)
	r.unread[placedKey{at, key}] = true
}

// err returns the faults that lie in the machine's state, or else all the others.
func (r *reader) err(unavailable bool) error {
	var errs []error
	slices.SortStableFunc(r.faults, func(a, b fault) int { return a.line - b.line })
	for _, f := range r.faults {
		if _, is := errors.AsType[*endpoint.UnavailableError](f.err); is != unavailable {
			continue
		}
		where := r.path
		if f.line > 0 {
			where += fmt.Sprint(":", f.line)
		}
		switch {
		case f.at.table == "stream" && r.names[f.at.index] != "":
			where += fmt.Sprintf(": stream %q", r.names[f.at.index])
		case f.at.table != "":
			where += ": [" + f.at.table + "]"
		}
		if f.key != "" {
			where += ": " + strings.Trim(strconv.Quote(f.key), `"`)
		}
		errs = append(errs, fmt.Errorf("%s: %w", where, f.err))
	}
	return errors.Join(errs...)
}

// canonical is how keys are compared: in any letter case, with - for _ as the flags have it.
func canonical(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

func (r *reader) readTables(tables map[string]any, f *File) {
	singles := map[string]any{"status": &f.Status, "link": &f.Link, "log": &f.Log, "engine": &f.Engine}
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(tables)) {
		name := canonical(key)
		table, isTable := tables[key].(map[string]any)
		list, isList := tableList(tables[key])
		switch {
		case name == "stream" && isList && f.Streams == nil:
			r.readStreams(list, f)
		case name == "stream":
			r.faultf(place{}, key, "write each stream under [[stream]], with two brackets and in lower case")
		case singles[name] != nil && seen[name]:
			r.faultf(place{}, key, "it is given twice, in two spellings: leave one out")
		case singles[name] != nil && isTable:
			seen[name] = true
			r.readTable(place{name, 0}, table, singles[name])
		case singles[name] != nil:
			r.faultf(place{}, key, "it is one table: write [%s], with its keys on the lines below", name)
		case isTable || isList:
			r.faultf(place{}, key, "there is no such table%s", suggest(name, append(slices.Sorted(maps.Keys(singles)), "stream")))
		default:
			r.faultf(place{}, key, "it is outside any table: move it under [[stream]] or another")
		}
	}
}

// tableList takes both [[name]] and name = [{...}].
func tableList(value any) (tables []map[string]any, ok bool) {
	items, isArray := value.([]any)
	if !isArray {
		tables, ok = value.([]map[string]any)
		return tables, ok
	}
	for _, item := range items {
		table, ok := item.(map[string]any)
		if !ok {
			return nil, false
		}
		tables = append(tables, table)
	}
	return tables, true
}

func (r *reader) readStreams(tables []map[string]any, f *File) {
	for i, table := range tables {
		s, at := Stream{Config: stream.Defaults()}, place{"stream", i}
		given := r.readTable(at, table, &s)
		for _, key := range []string{"name", "input", "outputs", "rate"} {
			if !given[key] || key == "name" && strings.TrimSpace(s.Name) == "" {
				r.cannotRead(at, key, errors.New("it is missing: every stream needs a name, an input, outputs and a rate"))
			}
		}
		f.Streams, r.names = append(f.Streams, s), append(r.names, s.Name)
	}
}

// readTable returns which keys were given.
func (r *reader) readTable(at place, table map[string]any, into any) map[string]bool {
	fields, given := fieldsOf(reflect.ValueOf(into).Elem()), map[string]bool{}
	known := slices.Sorted(maps.Keys(fields))
	for _, key := range slices.Sorted(maps.Keys(table)) {
		name := canonical(key)
		field, ok := fields[name]
		switch {
		case ok && given[name]:
			r.faultf(at, name, "it is given twice, in two spellings: leave one out")
		case ok:
			if err := assign(field, table[key]); err != nil {
				r.cannotRead(at, name, err)
			}
		case at.table == "stream" && (name == "realtime" || name == "cpu"):
			r.faultf(at, name, "it is for the pacing thread, which streams share: move it under [engine]")
		default:
			r.faultf(at, name, "there is no such key%s", suggest(name, known))
			if meant := nearest(name, known); meant != "" && table[meant] == nil {
				r.unread[placedKey{at, meant}] = true
			}
			continue
		}
		given[name] = true
	}
	return given
}

// fieldsOf returns a struct's fields by key, those of embedded structs included.
func fieldsOf(v reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(v.Type()) {
		if key := field.Tag.Get("toml"); key != "" {
			fields[key] = v.FieldByIndex(field.Index)
		}
	}
	return fields
}

func nearest(word string, known []string) string {
	distance := func(other string) int { return levenshtein.ComputeDistance(word, other) }
	best := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(best) > max(2, len(word)/2) && !strings.Contains(word, best) {
		return ""
	}
	return best
}

func suggest(word string, known []string) string {
	if meant := nearest(word, known); meant != "" {
		return fmt.Sprintf(": did you mean %q?", meant)
	}
	return ": there are " + strings.Join(known, ", ")
}

func assign(field reflect.Value, value any) error {
	text, isScalar := value.(string)
	switch number := value.(type) {
	case int64:
		text, isScalar = strconv.FormatInt(number, 10), true
	case float64:
		text, isScalar = strconv.FormatFloat(number, 'f', -1, 64), true
	}
	switch target := field.Addr().Interface().(type) {
	case *bool:
		if truth, ok := value.(bool); ok {
			*target = truth
			return nil
		}
		return errors.New("it must be true or false, without quotes")
	case *int, **int:
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil {
			return errors.New("it must be a whole number")
		}
		if field.Kind() == reflect.Pointer {
			field.Set(reflect.ValueOf(&n))
		} else {
			field.SetInt(int64(n))
		}
		return nil
	}
	if field.Kind() == reflect.Slice {
		return assignList(field, value)
	}
	if !isScalar {
		return errors.New("it must be one value in quotes")
	}
	return assignText(field, text)
}

func assignList(field reflect.Value, value any) (err error) {
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	field.Set(reflect.MakeSlice(field.Type(), len(items), len(items)))
	for i := 0; i < len(items) && err == nil; i++ {
		err = assign(field.Index(i), items[i])
	}
	return err
}

func assignText(field reflect.Value, text string) error {
	switch target := field.Addr().Interface().(type) {
	case *time.Duration:
		depth, err := pacer.ParseDepth(text)
		if *target = depth.Time; err != nil || depth.Size > 0 {
			return fmt.Errorf("%q is not a time: write it with a unit, such as \"300ms\"", text)
		}
	case *slog.Level:
		if target.UnmarshalText([]byte(strings.TrimSpace(text))) != nil {
			return fmt.Errorf("%q is not known: choose info, warn or error", text)
		}
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	default:
		field.SetString(strings.TrimSpace(text))
	}
	return nil
}
