//go:build !unix

package file

import "os"

// lock does nothing on this system.
func lock(*os.File) bool { return true }
