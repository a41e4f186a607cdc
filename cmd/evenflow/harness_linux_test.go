package main

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"evenflow/internal/testkit"
)

// These tests run the whole program: with asProgram set, the test binary is evenflow.
const asProgram = "EVENFLOW_TEST_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	if hangupIgnored { // as under nohup: the programs that we start must not inherit that
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	os.Exit(m.Run())
}

// process is a running program, with its output in files.
type process struct {
	*exec.Cmd
	t      *testing.T
	dir    string
	exited chan struct{}
}

// command prepares a program. The name "evenflow" means the one under test.
func command(t *testing.T, name string, args ...string) *process {
	t.Helper()
	if name == "evenflow" {
		name = os.Args[0]
	} else {
		testkit.Need(t, name)
	}
	p := &process{Cmd: exec.Command(name, args...), t: t, dir: t.TempDir(), exited: make(chan struct{})}
	p.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(p.dir, name))
		testkit.Must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	p.Stdout, p.Stderr = create("stdout"), create("stderr")
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testkit.Must(p.t, p.Start())
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	p.t.Cleanup(func() {
		select {
		case <-p.exited:
		default:
			_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL)
			<-p.exited
		}
		if p.t.Failed() {
			p.t.Logf("stderr of %v:\n%.4000s", p.Args, p.stderr())
		}
	})
	return p
}

func evenflow(t *testing.T, args ...string) *process {
	t.Helper()
	return command(t, "evenflow", args...).start()
}

func (p *process) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(p.dir, name))
	return string(text)
}

func (p *process) stdout() string { return p.read("stdout") }
func (p *process) stderr() string { return p.read("stderr") }

// says waits for text on stderr.
func (p *process) says(text string) *process {
	p.t.Helper()
	testkit.Eventually(p.t, "the words "+text, func() bool { return strings.Contains(p.stderr(), text) })
	return p
}

func (p *process) signal(s os.Signal) *process {
	p.t.Helper()
	testkit.Must(p.t, p.Process.Signal(s))
	return p
}

// exits waits for the program to end with the given status.
func (p *process) exits(status int) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(3 * testkit.Patience):
		p.t.Fatalf("%v did not exit", p.Args)
	}
	if got := p.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%v exited with %d, want %d", p.Args, got, status)
	}
	return p
}
