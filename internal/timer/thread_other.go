//go:build !linux

package timer

import "errors"

// Pin is not available on this system.
func Pin(int) error { return errors.New("CPU pinning works on Linux only: leave it out") }

// Realtime is not available on this system.
func Realtime() error { return errors.New("real-time priority works on Linux only: leave it out") }

// AskForShortSlices does nothing on this system.
func AskForShortSlices() {}
