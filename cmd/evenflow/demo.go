package main

import (
	"os"
	"time"

	"evenflow/internal/demo"
)

type demoCommand struct {
	Duration time.Duration `default:"3s" help:"How long the source runs."`
}

func (c *demoCommand) Run() error { return demo.Run(os.Stdout, c.Duration) }
