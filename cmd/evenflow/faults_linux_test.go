package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"evenflow/internal/testkit"
)

func TestFloodAtOneStreamCostsAnotherNothing(t *testing.T) {
	victim, other := testkit.Port(t), testkit.Port(t)
	receiver, flooder := testkit.NewPeer(t, other+2), testkit.NewPeer(t, 0)
	s := startService(t, "[link]\nrate = \"4M\"\n"+loopTable("victim", victim, `rate = "4M"`)+loopTable("other", other, "rate = \"2M\"\nbuffer = \"3s\""))
	repeat(t, time.Millisecond, func() {
		for _, size := range []int{0, 1, 65507, 700, 0, 1, 0, 1} {
			flooder.Send(victim, make([]byte, size))
		}
	})
	s.awaitState("victim", "degraded")
	testkit.NewPeer(t, 0).Send(other, burst(300)...)
	receiver.Expect(burst(300)...)
}

func TestDescriptorsRunningOutStopNoRunningStream(t *testing.T) {
	t.Parallel()
	running, added := testkit.Port(t), testkit.Port(t)
	config := loopTable("running", running, `rate = "8M"`)
	s, receiver := startService(t, config), testkit.NewPeer(t, running+2)
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.Process.Pid))
	testkit.Must(t, err)
	var limit unix.Rlimit
	testkit.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_NOFILE, nil, &limit))
	testkit.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(len(open) + 1), Max: limit.Max}, nil))

	s.reload(config + loopTable("added", added, `rate = "8M"`))
	s.says("too many open files")
	testkit.NewPeer(t, 0).Send(running, burst(50)...)
	receiver.Expect(burst(50)...)
	testkit.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_NOFILE, &limit, nil))
	s.awaitState("added", "waiting")
}

func TestFullSendBufferHoldsUpNoOtherOutput(t *testing.T) {
	testkit.Need(t, "tc")
	network := []string{"link add one type veth peer name far", "address add 10.1.0.1/24 dev one", "link set one up", "link set far up"}
	testkit.InOwnNetwork(t, network, func() {
		testkit.Run(t, "tc", strings.Fields("qdisc add dev one root tbf rate 8kbit burst 2000 limit 10000000")...)
		receiver := testkit.NewPeer(t, 7000)
		relay := evenflow(t, "relay", testkit.URL("udp", 5000), "udp://239.1.1.1:5000?iface=one&buffer_size=20000", testkit.URL("udp", 7000), "--rate=8M").says("relaying")
		testkit.NewPeer(t, 0).Send(5000, burst(200)...)
		receiver.Expect(burst(200)...)
		relay.says("the way out is congested").signal(os.Interrupt).exits(1).says("to congestion")
	})
}
