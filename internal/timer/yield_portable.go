//go:build nolinkname

package timer

import "runtime"

// Yield starts the goroutine's time slice anew. This form needs nothing of the runtime's
// internals, but it may wake another thread and move there, which disturbs the spacing.
func Yield() { runtime.Gosched() }
