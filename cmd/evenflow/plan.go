package main

import (
	"os"

	"evenflow/internal/plan"
)

type planCommand struct {
	plan.Request
}

func (planCommand) Help() string {
	return `Runs a capture or a transport stream file through the relay's own shapers, on a virtual clock.

Examples:

  evenflow plan capture.pcap
  evenflow plan capture.pcap --max-delay 50ms --flow 5004
  evenflow plan movie.ts --rate 8M`
}

func (c *planCommand) Run() error {
	ctx, stop := untilInterrupted()
	defer stop()
	p, err := plan.Make(ctx, c.Request)
	if err != nil {
		return err
	}
	return p.Write(os.Stdout)
}
