// Package config reads the daemon's TOML file, and finds all that is wrong with it in one go.
package config

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/BurntSushi/toml"

	"evenflow/internal/pipeline"
	"evenflow/internal/scheme"
	"evenflow/internal/settings"
	"evenflow/internal/textfile"
	"evenflow/internal/trial"
	"evenflow/pacer"
	"evenflow/stream"
)

// Limits of a file.
const (
	MaxStreams  = 5000
	longestName = 64
)

// File is a valid config.
type File struct {
	Status  Status
	Link    Link
	Log     Log
	Engine  stream.EngineOptions
	Streams []Stream
	// Settings has each stream's, as they were when the file was read.
	Settings []*settings.Settings
	// Notes are risks and remarks that do not keep it from running.
	Notes []string
	// Unavailable is why some streams could not start just now, with a line for each. The others can run.
	Unavailable error
}

// Status is the [status] table.
type Status struct {
	// Listen is a host and port, or empty for no HTTP.
	Listen string `toml:"listen"`
}

// Link is the [link] table.
type Link struct {
	Rate pacer.Bitrate `toml:"rate"` // 0 for none
}

// Log is the [log] table.
type Log struct {
	Format string     `toml:"format"`
	Level  slog.Level `toml:"level"`
}

// Stream is a [[stream]] table.
type Stream struct {
	Name string `toml:"name"`
	stream.Config
}

// Load reads and checks a file, and looks up no name. Paths in it are relative to
// its folder. The error has a line for each fault, with its place.
func Load(path string) (*File, error) { return load(path, nil) }

// Check is Load, but also asks this machine whether each stream could start: it looks up names,
// and reads input files through. It opens no socket, so it can run beside the daemon.
func Check(ctx context.Context, path string) (*File, error) {
	f, err := load(path, func(s *settings.Settings) (*settings.Settings, error) { return trial.Check(ctx, s) })
	if f != nil {
		err = errors.Join(err, f.Unavailable)
	}
	return f, err
}

// prober returns what else can be learned of a stream's settings.
type prober func(*settings.Settings) (*settings.Settings, error)

func load(path string, probe prober) (*File, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parse(path, text, probe)
}

func parse(path, text string, probe prober) (*File, error) {
	var tables map[string]any
	if _, err := toml.Decode(text, &tables); err != nil {
		return nil, explainSyntax(path, text, err)
	}
	f := &File{Log: Log{Format: "text"}}
	r := &reader{path: path, lines: locate(text), unread: map[placedKey]bool{}}
	r.readTables(tables, f)
	r.checkSettings(f)
	r.checkStreams(f, probe)
	f.Unavailable = r.err(true)
	return f, r.err(false)
}

func (r *reader) checkSettings(f *File) {
	if f.Status.Listen != "" {
		host, port, err := net.SplitHostPort(strings.TrimSpace(f.Status.Listen))
		if err != nil {
			host, port = "", strings.TrimSpace(f.Status.Listen)
		}
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			r.faultf(place{"status", 0}, "listen", "%q is not a host and port: write such as \"127.0.0.1:8480\"", f.Status.Listen)
		}
		if host == "" {
			host = "127.0.0.1"
		} else if strings.Trim(host, "0123456789.") == "" && net.ParseIP(host) == nil {
			r.faultf(place{"status", 0}, "listen", "%q is not an IP address: it needs four numbers from 0 to 255", host)
		}
		f.Status.Listen = net.JoinHostPort(host, port)
	}
	if cpu := f.Engine.CPU; cpu != nil && *cpu < 0 {
		r.faultf(place{"engine", 0}, "cpu", "CPUs count from 0: leave it out for no pinning")
	} else if cpu != nil && *cpu >= runtime.NumCPU() {
		f.Notes = append(f.Notes, fmt.Sprintf("[engine]: only %d CPUs are open to this process, so CPU %d may not be one of them", runtime.NumCPU(), *cpu))
	}
	if err := settings.CheckLink(f.Link.Rate); err != nil {
		r.faultf(place{"link", 0}, "rate", "%w", err)
	}
	if f.Log.Format = strings.ToLower(f.Log.Format); f.Log.Format != "text" && f.Log.Format != "json" {
		r.faultf(place{"log", 0}, "format", "%q is not known: choose text or json", f.Log.Format)
	}
}

func (r *reader) checkStreams(f *File, probe prober) {
	if len(f.Streams) > MaxStreams || len(f.Streams) == 0 && len(r.faults) == 0 {
		r.faultf(place{}, "", "there are %d [[stream]] tables: give from 1 to %d", len(f.Streams), MaxStreams)
		return
	}
	seen := map[string]place{}
	for i := range f.Streams {
		s, at := &f.Streams[i], place{"stream", i}
		switch first, repeated := seen[s.Name]; {
		case repeated && s.Name != "":
			r.faultf(at, "name", "%q is also the name at line %d: give each stream its own", s.Name, r.lines.find(first, "name"))
		case len(s.Name) > longestName || strings.ContainsFunc(s.Name, unicode.IsControl):
			r.faultf(at, "name", "it must be one line of at most %d bytes", longestName)
		default:
			seen[s.Name] = at
		}
		s.Unattended = true
		s.resolvePaths(filepath.Dir(r.path))
	}
	_, text, _ := net.SplitHostPort(f.Status.Listen)
	statusPort, _ := strconv.ParseUint(text, 10, 16)
	for i, err := range f.settle(probe) {
		s := &f.Streams[i]
		r.configFaults(place{"stream", i}, err)
		f.note(s, f.Settings[i].Notes...)
		if f.Settings[i].ServesOn(uint16(statusPort)) {
			r.faultf(place{"status", 0}, "listen", "stream %q has WebRTC on port %d: choose another", s.Name, statusPort)
		}
	}
	for i, err := range settings.Conflicts(r.names, f.Settings) {
		r.configFaults(place{"stream", i}, err)
	}
	r.checkLink(f)
}

// settle works out every stream's settings, and returns each one's faults.
func (f *File) settle(probe prober) []error {
	const atOnce = 32 // a name server that does not answer takes seconds for each
	f.Settings = make([]*settings.Settings, len(f.Streams))
	faults, turns := make([]error, len(f.Streams)), make(chan struct{}, atOnce)
	var probing sync.WaitGroup
	for i := range f.Streams {
		if f.Settings[i], faults[i] = settings.New(f.Streams[i].Config); faults[i] == nil && probe != nil {
			turns <- struct{}{}
			probing.Go(func() {
				f.Settings[i], faults[i] = probe(f.Settings[i])
				<-turns
			})
		}
	}
	probing.Wait()
	return faults
}

func (f *File) note(s *Stream, notes ...string) {
	for _, note := range notes {
		f.Notes = append(f.Notes, fmt.Sprintf("stream %q: %s", s.Name, note))
	}
}

func (s *Stream) resolvePaths(folder string) {
	resolve := func(path *string) {
		if *path != "" && !filepath.IsAbs(*path) && folder != "." {
			*path = filepath.Join(folder, *path)
		}
	}
	for _, path := range []*string{&s.SDPOut, &s.PublishTokenFile, &s.ViewTokenFile, &s.TLSCert, &s.TLSKey} {
		resolve(path)
	}
	s.Input, s.Folder = scheme.InputIn(folder, s.Input), folder
	for i := range s.Outputs {
		s.Outputs[i] = scheme.OutputIn(folder, s.Outputs[i])
	}
}

// checkLink refuses a link that is too small for the constant streams, and points out where it may turn out so.
func (r *reader) checkLink(f *File) {
	if f.Link.Rate == 0 {
		return
	}
	var certain, possible pacer.Bitrate
	var doubtful []*Stream
	for i := range f.Streams {
		switch rate, sure := f.Settings[i].Reserves(); {
		case sure:
			certain += rate
		case rate > 0:
			possible, doubtful = possible+rate, append(doubtful, &f.Streams[i])
		}
	}
	enough := func(reserved pacer.Bitrate) pacer.Bitrate { return (reserved*100/99 + 1).RoundUp() }
	if room := pipeline.Reservable(f.Link.Rate); certain > room {
		r.faultf(place{"link", 0}, "rate", "%v is too small for the constant streams, which reserve %s with their headers: raise it to %v, or lower their rates",
			f.Link.Rate, certain.Approx(), enough(certain))
	} else if certain+possible > room {
		for _, s := range doubtful {
			f.note(s, fmt.Sprintf("if its input turns out to be a transport stream it reserves its rate, and may be held back, "+
				"as the link would need to be %v for all such streams: set its mode to packets, or to ts with a rate in bits a second", enough(certain+possible)))
		}
	}
}

// configFaults records the faults that package stream found.
func (r *reader) configFaults(at place, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			r.configFaults(at, each)
		}
	} else if fault, ok := errors.AsType[*stream.ConfigError](err); ok {
		r.faultf(at, fault.Key, "%w", fault.Err)
	} else if err != nil {
		r.faultf(at, "", "%w", err)
	}
}
