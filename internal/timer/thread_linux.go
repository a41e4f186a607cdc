package timer

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// realtimePriority is below the kernel's interrupt threads, which run at 50 and
// deliver our input.
const realtimePriority = 10

// Pin ties the calling goroutine to its thread for good, and that thread to one CPU.
func Pin(cpu int) error {
	runtime.LockOSThread()
	var set unix.CPUSet
	if cpu >= 0 {
		set.Set(cpu)
	}
	if err := unix.SchedSetaffinity(0, &set); err != nil {
		return fmt.Errorf("cannot pin to CPU %d, which this process may not use: choose one that `taskset -cp $$` lists", cpu)
	}
	return nil
}

// Realtime ties the calling goroutine to its thread for good, and lets that
// thread run ahead of all ordinary ones.
func Realtime() error {
	if runtime.NumCPU() < 2 {
		return errors.New("real-time priority needs two CPUs: on one, the spinning thread would starve the rest of the program")
	}
	runtime.LockOSThread()
	attr := unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: realtimePriority, Flags: unix.SCHED_FLAG_RESET_ON_FORK}
	if err := unix.SchedSetAttr(0, &attr, 0); err != nil {
		return fmt.Errorf("cannot get real-time priority: %w: it needs CAP_SYS_NICE or `ulimit -r %d`", err, realtimePriority)
	}
	return nil
}

// KeepPriorityFromChildren ties the calling goroutine to its thread for good. Programs that it
// then starts are scheduled as any others are, with no short slices or real-time priority.
func KeepPriorityFromChildren() {
	runtime.LockOSThread()
	if attr, err := unix.SchedGetAttr(0, 0); err == nil {
		attr.Flags |= unix.SCHED_FLAG_RESET_ON_FORK
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}
