package testkit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

const insideVariable = "EVENFLOW_TEST_NAMESPACE"

// InOwnNetwork runs body with a network and mounts of its own, after the given `ip`
// commands. It runs the whole test again in a child process, so call it from a
// top-level test, and first.
func InOwnNetwork(t *testing.T, setup []string, body func()) {
	t.Helper()
	Need(t, "ip")
	if os.Getenv(insideVariable) != "" {
		IP(t, "link set lo up")
		IP(t, setup...)
		body()
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), insideVariable+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	output, err := child.CombinedOutput()
	switch {
	case errors.Is(err, syscall.EPERM):
		Lacking(t, "root, to make a network namespace")
	case err != nil:
		t.Fatalf("%v\n%s", err, output)
	case strings.Contains(string(output), "--- SKIP: "+t.Name()+" "):
		t.Skipf("%s", output)
	}
	t.Logf("%s", output)
}

// IP runs `ip` commands.
func IP(t testing.TB, commands ...string) {
	t.Helper()
	for _, command := range commands {
		Run(t, "ip", strings.Fields(command)...)
	}
}

// AwaitListener waits until some program has bound a UDP port.
func AwaitListener(t testing.TB, port uint16) {
	t.Helper()
	Eventually(t, fmt.Sprint("a listener on port ", port), func() bool {
		v4, _ := os.ReadFile("/proc/net/udp")
		v6, _ := os.ReadFile("/proc/net/udp6")
		return strings.Contains(string(v4)+string(v6), fmt.Sprintf(":%04X 00000000", port))
	})
}
