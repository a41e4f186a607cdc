package main

import (
	"os"
	"time"

	"evenflow/internal/demo"
)

type demoCommand struct {
	Duration time.Duration `placeholder:"TIME" help:"How long the source runs (3s; with --status, an hour)."`
	Status   bool          `help:"Serve the status page on loopback meanwhile."`
}

func (c *demoCommand) Run() error {
	ctx, stop := untilInterrupted()
	defer stop()
	if c.Duration == 0 {
		c.Duration = map[bool]time.Duration{false: 3 * time.Second, true: time.Hour}[c.Status]
	}
	return demo.Run(ctx, os.Stdout, c.Duration, c.Status)
}
