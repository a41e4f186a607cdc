package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"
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

// interrupts returns the signals that ask us to end.
func interrupts() <-chan os.Signal {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	return signals
}
