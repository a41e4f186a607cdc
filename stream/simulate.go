package stream

import (
	"cmp"
	"context"
	"errors"

	"evenflow/pacer"
)

// Simulate runs a capture or a transport stream file through a stream's shaper on
// a virtual clock, and returns what would come of it. It opens none of the
// outputs. If each is set, it is given every datagram that would leave, with its
// time from the start of the input.
func Simulate(ctx context.Context, c Config, each func(at pacer.Time, datagram []byte)) (Stats, error) {
	c.Outputs = []string{"udp://127.0.0.1:9"} // to pass the checks; never opened
	s, err := c.setUp()
	if err != nil {
		return Stats{}, err
	}
	if s.input.kind != file {
		return Stats{}, &ConfigError{"input", errors.New("only a file can be simulated")}
	}
	in, err := openInputFile(s.input)
	if err != nil {
		return Stats{}, s.inputFault(err)
	}
	defer in.close()
	return simulate(ctx, *s, in, each)
}

func simulate(ctx context.Context, s setup, file *inputFile, each func(pacer.Time, []byte)) (stats Stats, err error) {
	s.Loop = false
	run, err := s.newSimulation(file, []output{observer{each: each}})
	if err != nil {
		return stats, s.inputFault(err)
	}
	run.wait(ctx)
	run.flow.report(run.now, &stats)
	run.report(&stats)
	if err := cmp.Or(run.flow.inputErr, run.flow.shaper.err()); err != nil {
		return stats, s.inputFault(err)
	}
	return stats, ctx.Err()
}

// observer is the output of a simulation.
type observer struct {
	offLink
	each func(at pacer.Time, datagram []byte) // may be nil
}

func (o observer) write(now pacer.Time, p packet) {
	if o.each != nil {
		o.each(now, p.payload())
	}
}

func (observer) state() outputState            { return ready }
func (observer) report(pacer.Time) OutputStats { return OutputStats{} }
func (observer) close(bool) error              { return nil }
