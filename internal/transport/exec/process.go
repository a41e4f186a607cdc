package exec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"
)

// grace is how long a program has to end once it is asked to.
const grace = 2 * time.Second

// ours matches the variables that are not passed on: our tokens, and those by which systemd hears from us.
var ours = regexp.MustCompile(`^(EVENFLOW_\w*TOKEN|NOTIFY_SOCKET|WATCHDOG_(PID|USEC))=`)

// program is what to run.
type program struct {
	path, folder string
	words        []string
	stderr       io.Writer
}

// process is one run of a program.
type process struct {
	stdout *os.File
	// stop closes stdout, and asks it to end. It is killed if it does not.
	stop  context.CancelFunc
	ended chan error
}

// start runs a program until it ends or ctx does, and holds running for that long.
func start(ctx context.Context, what program, running sync.Locker) (*process, error) {
	ourEnd, itsEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &process{stdout: ourEnd, ended: make(chan error, 1)}
	ctx, p.stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = ourEnd.Close() })

	cmd := exec.CommandContext(ctx, what.path)
	cmd.Args, cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = what.words, what.folder, itsEnd, what.stderr, grace
	cmd.Env = slices.DeleteFunc(cmd.Environ(), ours.MatchString)
	go func() {
		running.Lock()
		defer running.Unlock()
		err := run(cmd)
		_ = itsEnd.Close()
		p.ended <- err
	}()
	return p, nil
}

// wait returns how the process ended. Call it once, when stdout has nothing more.
func (p *process) wait() error {
	defer p.stop()
	err := <-p.ended
	switch {
	case errors.Is(err, exec.ErrWaitDelay): // it succeeded, and left a process behind that had its stderr
		return nil
	case errors.Is(err, syscall.ENOEXEC), errors.Is(err, syscall.ENOENT): // the program itself was found
		return fmt.Errorf("%w: a script needs a first line such as #!/bin/sh, and Unix line ends", err)
	}
	return err
}
