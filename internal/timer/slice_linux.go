package timer

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// shortestSlice is the least that the scheduler grants.
const shortestSlice = 100 * time.Microsecond

// AskForShortSlices asks that every thread of the process, when it wakes, may
// interrupt one that is busy, such as an encoder's. It claims no more CPU time
// and needs no privileges. Linux honours it from 6.12 on, and new threads inherit it.
func AskForShortSlices() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if attr, err := unix.SchedGetAttr(id, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
			attr.Runtime = uint64(shortestSlice)
			_ = unix.SchedSetAttr(id, attr, 0)
		}
	}
}
