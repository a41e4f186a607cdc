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

// hangup returns SIGHUP, unless we were started with that ignored, as by nohup.
func hangup() []os.Signal {
	if hangupIgnored {
		return nil
	}
	return []os.Signal{syscall.SIGHUP}
}

var hangupIgnored = signal.Ignored(syscall.SIGHUP)

// interrupts returns the first two of the given signals to come. Programs such as timeout(1)
// send one to both the process and its group, which counts as one.
func interrupts(signals ...os.Signal) <-chan os.Signal {
	const echo = 20 * time.Millisecond
	received, distinct := make(chan os.Signal, 2), make(chan os.Signal, 2)
	signal.Notify(received, signals...)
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

// untilInterrupted returns a context that the first ending signal or hangup ends. The second ends the program.
func untilInterrupted() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), append(hangup(), endingSignals...)...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func usageError(flag string, err error) error { return &stream.ConfigError{Key: flag, Err: err} }
