package file

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/term"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/transport"
)

// Encoder turns datagrams into a format's records.
type Encoder interface {
	Encode(to *bytes.Buffer, d *datagram.Datagram) error
	// Tune may be called at any time.
	Tune(t transport.Tuning)
}

// ExistsError is an output file that is there already, and may be neither overwritten nor added to.
type ExistsError struct{ Path string }

func (*ExistsError) Error() string { return "the file exists: choose another name, or move it away" }

type destination struct {
	transport.Described
	name   name
	format Format
}

// Output returns the parser of a path or -, which gets the format that its name suggests, or else the last.
func Output(formats ...Format) func(string, transport.Options) (transport.Destination, error) {
	return func(text string, _ transport.Options) (transport.Destination, error) {
		d := destination{name: name(text), format: suggested(text, formats)}
		d.Endpoint = endpoint.Endpoint{Name: text, Output: endpoint.Output{TSOnly: d.format.IsByteStream()}}
		if text == Standard {
			d.Endpoint.Owns = []string{"stdout"}
			return d, nil
		}
		path := d.name.at(time.Time{})
		info, err := os.Stat(path)
		d.Endpoint.FullSpeed = err != nil || info.Mode().IsRegular() || path == os.DevNull
		if path != os.DevNull {
			d.Endpoint.Owns = []string{endpoint.FileKey(path)}
		}
		return d, nil
	}
}

// Probe implements transport.Address.
func (d destination) Probe(context.Context) (endpoint.Endpoint, error) {
	e, folder := d.Endpoint, name(filepath.Dir(string(d.name)))
	if _, err := os.Stat(folder.at(time.Now())); err != nil && !folder.changes() {
		e.Notes = []string{"its folder is missing"}
	}
	return e, nil
}

// Open implements transport.Destination. It harms no existing file until it has something to write.
func (d destination) Open(_ context.Context, env transport.Env) (*transport.Output, error) {
	r := &recorder{name: d.name, format: d.format, encoder: d.format.NewEncoder(env), input: env.InputFile}
	r.opaque.Store(env.Opaque)
	o := &transport.Output{Endpoint: d.Endpoint, Sink: r}
	o.Tune = func(t transport.Tuning) []string {
		r.opaque.Store(t.Opaque)
		r.encoder.Tune(t)
		return nil
	}
	path := d.name.at(time.Now())
	info, err := os.Stat(path)
	if d.name == Standard {
		info, err = os.Stdout.Stat()
	}
	exists := err == nil
	regular := exists && info.Mode().IsRegular()
	// What was on air cannot be had again, so nothing that starts by itself overwrites a recording.
	continues := (env.Unattended || d.name.changes()) && !env.Whole
	switch {
	case exists && r.isInput(info):
		return nil, errIsInput
	case d.name == Standard && term.IsTerminal(int(os.Stdout.Fd())):
		return nil, errors.New("stdout is a terminal: pipe it to a program, or name a file")
	case d.name == Standard:
		r.useStdout()
		return o, nil
	case exists && info.IsDir():
		return nil, errors.New("it is a directory: name a file in it")
	case exists && info.Mode()&fs.ModeNamedPipe != 0:
		r.awaitsReader = !env.Unattended || !env.Input.Live
		return o, nil
	case regular && !continues && !env.Force:
		return nil, &ExistsError{path}
	case env.Whole && (regular || !exists):
		o.Sink, err = convertInto(path, info, r)
		return o, err
	}
	r.overwrites = regular && !continues
	return o, r.open(path)
}

// conversion is a file that appears under its name only once it is whole.
type conversion struct {
	*recorder
	temporary, final string
}

// convertInto makes r write beside path. old is the file that is there now, or nil.
func convertInto(path string, old fs.FileInfo, r *recorder) (*conversion, error) {
	c := &conversion{recorder: r, final: path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		c.final = target
	}
	if err := r.makeFolder(path); err != nil {
		return nil, err
	}
	c.temporary = filepath.Join(filepath.Dir(c.final), ".evenflow-"+rand.Text()[:8]+".part")
	r.name, r.staysOpen = name(Literal(c.temporary)), true
	if err := r.open(c.temporary); err != nil {
		return nil, err
	}
	if r.created = false; old != nil { // it is ours to remove, even if it stays empty
		_ = r.file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	return c, nil
}

// Close implements pipeline.Sink.
func (c *conversion) Close(whole bool) error {
	err := c.recorder.Close(whole)
	if err == nil && whole {
		err = cannotWrite(os.Rename(c.temporary, c.final))
	}
	if err != nil || !whole {
		_ = os.Remove(c.temporary)
	}
	return err
}

// cannotWrite words a system error, and leaves out its path, which may be a temporary one.
func cannotWrite(err error) error {
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("cannot write it: %w", err)
}
