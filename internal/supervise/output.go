package supervise

import (
	"context"
	"errors"
	"reflect"
	"time"

	"evenflow/internal/backoff"
	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/stats"
	"evenflow/internal/transport"
)

var (
	errOpening   = errors.New("it is still being opened")
	errReopening = errors.New("it is being opened anew, with other settings")
)

// output is one of a config's outputs, whether or not it is open. The mutex of its Outputs guards it.
type output struct {
	destination transport.Destination
	env         transport.Env
	counts      [media.Tracks]stats.Output // the pipeline's to touch
	stop        context.CancelFunc         // ends the goroutine that keeps it open

	open     *opened // nil while it is down
	err      error   // why
	outlets  []*pipeline.Outlet
	tried    bool
	released bool // it was closed to make way for another
}

func newOutput(d transport.Destination, env transport.Env) *output {
	o := &output{destination: d, env: env}
	o.counts[media.Main].Address = d.Describe().Name
	o.counts[media.Audio].Address = d.Describe().Name + " (audio)"
	o.set(nil, errOpening)
	return o
}

func (o *output) is(d transport.Destination) bool { return reflect.DeepEqual(o.destination, d) }

// endpoint returns what is known of the output.
func (o *output) endpoint() endpoint.Endpoint {
	if o.open != nil {
		return o.open.Endpoint
	}
	return o.destination.Describe()
}

// set records that the output is open, or why it is not, and makes its outlets.
func (o *output) set(open *opened, err error) {
	o.open, o.err = open, err
	switch {
	case open == nil:
		o.outlets = []*pipeline.Outlet{pipeline.NewDownOutlet(o.endpoint(), err, &o.counts[0])}
	case open.spool != nil:
		o.outlets = []*pipeline.Outlet{pipeline.NewOutlet(open.Endpoint, open.spool, &o.counts[0])}
	default:
		o.outlets = nil
		for track, each := range open.Tracks {
			o.outlets = append(o.outlets, pipeline.NewTrackOutlet(open.Endpoint, each, media.Track(track), &o.counts[track]))
		}
	}
}

// opened is an open output, with the spool before it if it can block.
type opened struct {
	*transport.Output
	spool *pipeline.Spool
	notes []string
	fault error // of Describe
}

func open(ctx context.Context, d transport.Destination, env transport.Env) (*opened, error) {
	output, err := d.Open(ctx, env)
	if err != nil {
		return nil, err
	}
	o := &opened{Output: output}
	if output.Sink != nil {
		o.spool = pipeline.NewSpool(output.Sink, env.Rate, pipeline.SpoolOptions{Gathers: output.FullSpeed, Waits: env.Virtual})
	}
	// Only now is its host's address known.
	if err := settings.LoopsBack(&output.Endpoint, &env.Input); err != nil {
		return nil, errors.Join(err, o.close(false))
	}
	return o, nil
}

func (o *opened) tune(t transport.Tuning) {
	if o.spool != nil {
		o.spool.Resize(t.Rate)
	}
	if o.Tune != nil {
		o.notes = o.Tune(t)
	}
}

func (o *opened) describe(formats []media.Format) {
	if o.Describe != nil {
		o.fault = o.Describe(formats)
	}
}

func (o *opened) close(whole bool) error {
	if o.spool == nil {
		o.Close()
		return nil
	}
	if err := o.spool.Close(whole); err != nil {
		return o.OutputError(err)
	}
	return nil
}

// checkInterval is how often an open input or output is asked whether it has to be opened anew.
const checkInterval = time.Second

// Watch calls check until that fails, and returns the error. It returns nil once ctx is done.
func Watch(ctx context.Context, check func() error) error {
	for backoff.Sleep(ctx, checkInterval) {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}
