package main

import (
	"cmp"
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
	usual := 3 * time.Second
	if c.Status {
		usual = time.Hour
	}
	return demo.Run(ctx, os.Stdout, cmp.Or(c.Duration, usual), c.Status)
}
