//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// nobody is the user ID that contenders run as when the benchmark itself is root.
const nobody = 65534

// workspace holds the programs and files that the runs share.
type workspace struct {
	*options
	dir      string
	evenflow string
	self     string
}

func newWorkspace(o *options) (*workspace, error) {
	dir, err := os.MkdirTemp("", "evenflow-bench")
	if err != nil {
		return nil, err
	}
	ws := &workspace{options: o, dir: dir, evenflow: o.Binary, self: filepath.Join(dir, "bench")}
	if err := os.Chmod(dir, 0o755); err != nil {
		return nil, err
	}
	if ws.evenflow == "" {
		ws.evenflow = filepath.Join(dir, "evenflow")
		if err := run("go", "build", "-o", ws.evenflow, "evenflow/cmd/evenflow"); err != nil {
			return nil, err
		}
	}
	return ws, run("go", "build", "-o", ws.self, "evenflow/internal/bench")
}

// run runs a program to its end.
func run(name string, args ...string) error {
	command := exec.Command(name, args...)
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}

// process is a running contender.
type process struct {
	*exec.Cmd
	log    bytes.Buffer
	exited chan struct{}
}

// start starts a program without privileges.
func start(command *exec.Cmd) (*process, error) {
	p := &process{Cmd: command, exited: make(chan struct{})}
	p.Stderr = &p.log
	p.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		p.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if err := p.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.exited
}

// cpuTime returns the time that the process's threads have run, to the nanosecond.
func (p *process) cpuTime() (total time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		ran, _, _ := strings.Cut(string(text), " ")
		nanoseconds, _ := strconv.ParseInt(ran, 10, 64)
		total += time.Duration(nanoseconds)
	}
	return total
}

// peakMemory returns the most resident memory so far, in bytes.
func (p *process) peakMemory() (bytes int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, rest, _ := strings.Cut(string(text), "VmHWM:")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

const namespaceVariable = "EVENFLOW_BENCH_NAMESPACE"

func inOwnNetwork() bool { return os.Getenv(namespaceVariable) != "" }

func runInOwnNetwork() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command("sh", append([]string{"-c", `ip link set lo up && exec "$0" "$@"`, self}, os.Args[1:]...)...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), namespaceVariable+"=1"), os.Stdout, os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	return child.Run()
}
