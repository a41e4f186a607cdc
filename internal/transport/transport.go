// Package transport is what every protocol implements. Each protocol has a package under
// this one, and a row in package scheme.
//
// An address is parsed into a [Source] or a [Destination], which claims nothing yet. Opening
// that gives an [Input] or an [Output].
package transport

import (
	"context"
	"io/fs"
	"sync/atomic"

	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/pipeline"
	"evenflow/internal/stats"
	"evenflow/internal/timer"
	"evenflow/internal/webrtc"
	"evenflow/pacer"
)

// Address is what a Source and a Destination have in common. Two are the same, and one
// that is open can stay so through a reload, if reflect.DeepEqual says so.
type Address interface {
	// Describe returns what is known from the address and the options.
	Describe() endpoint.Endpoint
	// Probe returns what else this machine can tell now, without claiming anything.
	// The error is why it would not open.
	Probe(ctx context.Context) (endpoint.Endpoint, error)
}

// Source is an input that can be opened.
type Source interface {
	Address
	Open(ctx context.Context, env Env) (*Input, error)
}

// Destination is an output that can be opened.
type Destination interface {
	Address
	Open(ctx context.Context, env Env) (*Output, error)
}

// Described is embedded in an Address that has nothing to probe.
type Described struct{ Endpoint endpoint.Endpoint }

// Describe implements Address.
func (d Described) Describe() endpoint.Endpoint { return d.Endpoint }

// Probe implements Address.
func (d Described) Probe(context.Context) (endpoint.Endpoint, error) { return d.Endpoint, nil }

// Options are the settings that a protocol may need to parse an address.
// It keeps those that it uses, so that a change to one opens it anew.
type Options struct {
	Loop, Force, Unattended bool
	Flow, Folder            string
	// Input is the stream's input, when an output is parsed.
	Input endpoint.Endpoint
	// SDPOut is a file to describe the output in.
	SDPOut string

	Server                          webrtc.ServerSettings
	PublishTokenFile, ViewTokenFile string
}

// Env is what a protocol may need to open an input or an output.
type Env struct {
	Tuning
	// Force allows an existing file to be overwritten.
	Force bool
	// Unattended is set if nobody is there to start the stream again.
	Unattended bool
	// Trial is set if the input is opened for a simulation, by a caller that has looked at it already.
	Trial bool
	// Virtual is set if the stream runs at full speed. Whole is set if its outputs are then wanted only whole.
	Virtual, Whole bool
	// Input is the stream's input, and InputFile the file that it reads, if any.
	Input     endpoint.Endpoint
	InputFile fs.FileInfo

	Hub *webrtc.Hub
	// KeyFrameWanted is set by an output, and cleared by an input that can ask its sender for one.
	KeyFrameWanted *atomic.Bool
	// Describe is for an input to say what it carries, whenever that changes.
	Describe func([]media.Format)
}

// Tuning is the settings that an open input or output takes on in place.
type Tuning struct {
	Rate       pacer.Bitrate
	Buffer     pacer.Size
	Precision  timer.Precision
	Priority   pacer.Priority
	Fill       bool
	MaxViewers int
	// NeedsKeyFrames is set if some receiver cannot ask for a key frame.
	NeedsKeyFrames bool
	// Opaque is set if datagrams leave as they came, whatever they hold.
	Opaque bool
	// Origin and InRTP are the input's, for a recording to keep.
	Origin endpoint.Origin
	InRTP  bool
}

// Input is an open input. It has either Polled or NewReader. Its other functions may be nil.
type Input struct {
	endpoint.Endpoint
	Upkeep
	// Polled is an input that the pacing thread reads itself.
	Polled pipeline.Input
	// NewReader starts to read an input that blocks. One that is Rereadable may have several
	// readers, and a trial reads it only once, whether or not it loops.
	NewReader func(trial bool) (pipeline.Reader, error)
	// File is the file that it reads, if any.
	File fs.FileInfo
	// Damage is why its end is not the end of what it should hold, if so.
	Damage error
	// Report adds to its statistics what the pacing thread does not know. It is called off that thread.
	Report func(*stats.Input)
	Close  func()
}

// Output is an open output. It has either Tracks or Sink. Its other functions may be nil.
type Output struct {
	endpoint.Endpoint
	Upkeep
	// Tracks are what the pacing thread writes to itself, one for each track. Close closes them.
	Tracks []pipeline.Output
	Close  func()
	// Sink is an output that can block.
	Sink pipeline.Sink
	// Describe is told what the stream carries, whenever that changes. An error does not stop the output.
	Describe func([]media.Format) error
}

// Upkeep is how an open input or output is looked after, while the pacing thread uses it.
type Upkeep struct {
	// Tune applies settings, first at the start and then at each change. It returns remarks for the user.
	Tune func(Tuning) (notes []string)
	// Check is called about once a second. An error means that it has to be opened anew.
	Check func() error
}
