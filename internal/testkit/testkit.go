// Package testkit is what the tests of several packages share.
package testkit

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"evenflow/internal/probe"
)

// Patience is how long a test waits for what should take moments. It is long so
// that a busy machine fails nothing.
const Patience = 30 * time.Second

// Lacking skips a test that cannot run here, or fails it in CI.
func Lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must run every test, and this one needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Need makes sure that programs are installed.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Lacking(t, program)
		}
	}
}

// Run runs a program to its end and returns its stdout.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	Need(t, program)
	out, err := exec.CommandContext(t.Context(), program, args...).Output()
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Output does not wrap
		t.Fatalf("%s %v: %v\n%s", program, args, err, exit.Stderr)
	}
	Must(t, err)
	return string(out)
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(Patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Port returns the first of probe.PortBlock free ports, reserved for the test.
func Port(t testing.TB) uint16 {
	t.Helper()
	port, release, err := probe.ReservePorts()
	Must(t, err)
	t.Cleanup(func() { _ = release.Close() })
	return port
}

// URL returns a loopback address with the given scheme.
func URL(scheme string, port uint16) string { return fmt.Sprintf("%s://127.0.0.1:%d", scheme, port) }

// Peer is a plain UDP socket that plays an encoder or a receiver.
type Peer struct {
	*net.UDPConn
	t testing.TB
}

// NewPeer listens on 127.0.0.1, on the given port or, if that is 0, any.
func NewPeer(t testing.TB, port uint16) Peer {
	return NewPeerAt(t, fmt.Sprintf("127.0.0.1:%d", port))
}

// NewPeerAt listens on the given address.
func NewPeerAt(t testing.TB, address string) Peer {
	t.Helper()
	conn, err := net.ListenPacket("udp", address)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	p := Peer{conn.(*net.UDPConn), t}
	_ = p.SetReadBuffer(4 << 20)
	return p
}

// Send sends datagrams to a port on 127.0.0.1.
func (p Peer) Send(port uint16, datagrams ...[]byte) {
	p.t.Helper()
	p.SendTo(fmt.Sprintf("127.0.0.1:%d", port), datagrams...)
}

// SendTo sends datagrams to an address.
func (p Peer) SendTo(address string, datagrams ...[]byte) {
	p.t.Helper()
	to, err := net.ResolveUDPAddr("udp", address)
	Must(p.t, err)
	for _, d := range datagrams {
		_, err := p.WriteToUDP(d, to)
		Must(p.t, err)
	}
}

// Receive waits for a datagram, and returns it with the port that it came from.
func (p Peer) Receive() (data []byte, from uint16) {
	p.t.Helper()
	data = make([]byte, 1<<16)
	Must(p.t, p.SetReadDeadline(time.Now().Add(Patience)))
	n, sender, err := p.ReadFromUDPAddrPort(data)
	Must(p.t, err)
	return data[:n:n], sender.Port()
}

// Expect fails the test unless the next datagrams are the given ones.
func (p Peer) Expect(datagrams ...[]byte) {
	p.t.Helper()
	for i, want := range datagrams {
		if got, _ := p.Receive(); string(got) != string(want) {
			p.t.Fatalf("datagram %d: got %d bytes %.20q, want %d bytes %.20q", i, len(got), got, len(want), want)
		}
	}
}

// Samples returns the public sample files that match a pattern. They are other
// people's, so they are not in the repository: EVENFLOW_SAMPLES names their folder.
func Samples(t testing.TB, pattern string) []string {
	t.Helper()
	folder := os.Getenv("EVENFLOW_SAMPLES")
	paths, _ := filepath.Glob(filepath.Join(folder, pattern))
	if folder == "" || len(paths) == 0 {
		Lacking(t, "EVENFLOW_SAMPLES to name a folder with "+pattern)
	}
	return paths
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return data
}

// Allocates reports whether work allocates after a first call to warm up. fresh
// sets it up anew for each of a few tries: the count is the whole process's, and
// now and then the runtime adds to it, but work's own would be in every try.
func Allocates(fresh func() (work func())) bool {
	for range 3 {
		if testing.AllocsPerRun(1, fresh()) == 0 {
			return false
		}
	}
	return true
}
