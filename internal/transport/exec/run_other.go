//go:build !linux

package exec

import "os/exec"

// run runs a command. On this system only its first process is ours to end.
func run(cmd *exec.Cmd) error { return cmd.Run() }
