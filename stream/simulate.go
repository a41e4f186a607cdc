package stream

import (
	"context"
	"errors"

	"evenflow/internal/settings"
	"evenflow/internal/trial"
	"evenflow/pacer"
)

// Simulate runs a capture or a transport stream file through a stream's shaper on
// a virtual clock, and returns what would come of it. It opens none of the
// outputs. If each is set, it is given every datagram that would leave, with its
// time from the start of the input.
func Simulate(ctx context.Context, c Config, each func(at pacer.Time, datagram []byte)) (Stats, error) {
	c.Outputs = []string{"udp://127.0.0.1:9"} // to pass the checks; never opened
	s, err := settings.New(c)
	if err != nil {
		return Stats{}, err
	}
	if !s.Input.Stored {
		return Stats{}, &ConfigError{Key: "input", Err: errors.New("only a file can be simulated")}
	}
	env := s.Env()
	env.Trial = true
	in, s, err := trial.Open(ctx, s, env)
	if err != nil {
		return Stats{}, err
	}
	defer in.Close()
	return trial.Run(ctx, s, in, each)
}
