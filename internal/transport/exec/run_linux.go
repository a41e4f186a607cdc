package exec

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"evenflow/internal/timer"
)

// hangupDescriptor is the command's end of the pipe for killOnHangup. Scripts reuse those below 10.
const hangupDescriptor = 40

// run runs a command in a process group of its own, which does not outlive the command or us.
// It keeps the goroutine's thread for good.
func run(cmd *exec.Cmd) error {
	// The thread must also live as long as the command, as it is its end that sends Pdeathsig.
	timer.KeepPriorityFromChildren()
	itsEnd, ourEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ourEnd.Close()
	defer itsEnd.Close()
	cmd.ExtraFiles = append(make([]*os.File, hangupDescriptor-3), itsEnd)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGTERM) }
	if err := cmd.Start(); err != nil {
		return err
	}
	group := -cmd.Process.Pid
	killOnHangup(itsEnd, group)
	_ = itsEnd.Close()

	err = cmd.Wait()
	_ = unix.Kill(group, unix.SIGKILL)
	// Its orphans are ours to reap if we are a container's first process.
	for {
		if _, none := unix.Wait4(group, nil, 0, nil); none != nil && !errors.Is(none, unix.EINTR) {
			return err
		}
	}
}

// killOnHangup has the kernel kill a process group when a pipe loses its writer, as it does however we
// end. Pdeathsig would not reach a script's children. The read end must stay open in one of them.
func killOnHangup(readEnd *os.File, group int) {
	for _, setting := range [][2]int{{unix.F_SETOWN, group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		_, _ = unix.FcntlInt(readEnd.Fd(), setting[0], setting[1])
	}
}
