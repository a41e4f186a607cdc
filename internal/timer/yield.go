//go:build !nolinkname

package timer

import _ "unsafe" // for go:linkname

// Yield starts the goroutine's time slice anew. Unlike runtime.Gosched it wakes no
// thread, unless the goroutine is locked to one, but it leaves other goroutines to
// other Ps. Go keeps it for outside callers (go.dev/issue/67401). Should a
// release of Go drop it, build with -tags nolinkname.
//
//go:linkname Yield runtime.goyield
func Yield()
