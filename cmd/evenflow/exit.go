package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"evenflow/stream"
)

// patience is how long an exit waits for a stderr that nobody reads.
const patience = 500 * time.Millisecond

// lastWords runs write, but does not wait long for it.
func lastWords(write func()) {
	written := make(chan struct{})
	go func() {
		write()
		close(written)
	}()
	select {
	case <-written:
	case <-time.After(patience):
	}
}

var endingSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// interrupts returns the signals that ask us to end. Programs such as timeout(1)
// send one to both the process and its group, which counts as one.
func interrupts() <-chan os.Signal {
	const echo = 20 * time.Millisecond
	received, distinct := make(chan os.Signal, 2), make(chan os.Signal, 2)
	signal.Notify(received, endingSignals...)
	go func() {
		first := <-received
		distinct <- first
		for at := time.Now(); ; {
			if next := <-received; next != first || time.Since(at) > echo {
				distinct <- next
				return
			}
		}
	}()
	return distinct
}

// untilInterrupted returns a context that the first such signal ends. The second ends the program.
func untilInterrupted() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), endingSignals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func usageError(flag string, err error) error { return &stream.ConfigError{Key: flag, Err: err} }
