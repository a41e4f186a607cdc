package engine_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"evenflow/internal/engine"
	"evenflow/internal/enginetest"
	"evenflow/internal/testkit"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

const (
	us       = time.Microsecond
	sendCost = 4 * us
	readCost = us // for each datagram
)

// ticker is a flow with a datagram due at each interval.
type ticker struct {
	m        *enginetest.Machine
	slot     engine.Slot
	interval time.Duration
	due      pacer.Time

	sent, late, staged int
	crowded            bool
}

func tick(m *enginetest.Machine, interval time.Duration, p timer.Precision) *ticker {
	f := &ticker{m: m, interval: interval, due: m.Now().Add(interval)}
	f.slot = engine.Slot{Flow: f, Precision: p}
	m.Add(&f.slot)
	return f
}

func (f *ticker) Due() pacer.Time { return f.due }
func (f *ticker) Stage()          { f.staged++ }

func (f *ticker) Prepare(pacer.Time) (engine.Offer, bool) {
	return engine.Offer{Size: 1000, Rate: pacer.Per(1000, f.interval)}, true
}

func (f *ticker) Send(now pacer.Time, wait pacer.Wait) {
	if now < f.due {
		panic("sent early")
	}
	if now > f.due {
		f.late++
	}
	f.sent++
	f.due, f.crowded = f.due.Add(f.interval), wait.Crowded
	f.m.Spend(sendCost)
}

// flood adds a source that always has more, and returns the count of datagrams read from it.
func flood(t *testing.T, m *enginetest.Machine) *int {
	read := new(int)
	_, err := m.Watch(nil, m.NewSource(t, func() bool { return true }), func(_ pacer.Time, limit int) {
		*read += limit
		m.Spend(time.Duration(limit) * readCost)
	})
	testkit.Must(t, err)
	return read
}

func wakingUpTo(late time.Duration) *enginetest.Machine {
	m, random := enginetest.NewMachine(), rand.New(rand.NewPCG(1, 2))
	m.Late = func() time.Duration { return time.Duration(random.Int64N(int64(late))) }
	return m
}

func TestPrecisionTradesCPUForPunctuality(t *testing.T) {
	for precision, want := range map[timer.Precision]struct{ lateShare, leastAsleep, mostAsleep float64 }{
		timer.Eco:    {1, 0.99, 1},
		timer.Normal: {0.01, 0.94, 0.99},
		timer.Max:    {0, 0, 0},
	} {
		m := wakingUpTo(40 * us)
		f := tick(m, time.Millisecond, precision)
		m.Run(10 * time.Second)
		if asleep := m.Slept.Seconds() / 10; f.sent < 9999 || float64(f.late) > want.lateShare*float64(f.sent) || asleep < want.leastAsleep || asleep > want.mostAsleep {
			t.Errorf("%s: %d of %d were late, and it slept for %v", precision, f.late, f.sent, m.Slept)
		}
	}
}

func TestIdleLoopOnlySleeps(t *testing.T) {
	m := enginetest.NewMachine()
	if m.Run(time.Hour); m.Slept != time.Hour {
		t.Errorf("it slept for %v", m.Slept)
	}
}

func TestReadingFitsBetweenSendsAndEachSendIsStaged(t *testing.T) {
	m := enginetest.NewMachine()
	f, read := tick(m, 100*us, timer.Normal), flood(t, m)
	m.Run(time.Second)
	if f.late > 0 || f.staged < f.sent*99/100 || *read < 50*f.sent {
		t.Errorf("of %d sends, %d were late and %d staged; %d datagrams were read", f.sent, f.late, f.staged, *read)
	}
}

func TestLoopWithNoTimeToSpareStillReadsEverySourceAlike(t *testing.T) {
	m := enginetest.NewMachine()
	f := tick(m, sendCost/2, timer.Normal)
	var sources []*int
	for range 100 {
		sources = append(sources, flood(t, m))
	}
	m.Run(time.Second)
	for i, read := range sources {
		// Input comes in bursts, so reading has to be able to outrun sending.
		if share := *read * len(sources); share < 3*f.sent || share > 5*f.sent {
			t.Fatalf("source %d gave %d datagrams while %d were sent", i, *read, f.sent)
		}
	}
}

func TestLoopYieldsBeforeGoWouldPreemptIt(t *testing.T) {
	for _, interval := range []time.Duration{sendCost, 20 * us, time.Millisecond} {
		m := enginetest.NewMachine()
		f := tick(m, interval, timer.Max)
		for range 100 {
			before := m.Yields
			if m.Run(10 * time.Millisecond); m.Yields == before || m.Yields > before+2 {
				t.Fatalf("at gaps of %v, it yielded %d times in 10 ms", interval, m.Yields-before)
			}
		}
		if f.sent == 0 {
			t.Error("it sent nothing")
		}
	}
}

func TestCrowdedCPUEndsTheSpinningUntilTheStallsEnd(t *testing.T) {
	m := enginetest.NewMachine()
	f := tick(m, time.Millisecond, timer.Max)
	for range 50 {
		m.Run(36 * time.Millisecond)
		m.Stall(4 * time.Millisecond)
	}
	if !f.crowded || m.Slept < time.Second {
		t.Errorf("crowded is %v, and it slept for %v of 2 s", f.crowded, m.Slept)
	}
	m.Run(time.Second)
	slept := m.Slept
	if m.Run(time.Second); f.crowded || m.Slept > slept {
		t.Error("it did not go back to spinning")
	}
}

func TestGuestOnALinkGetsWhatTheOwnerLeaves(t *testing.T) {
	var budget engine.Budget
	owner, guest := enginetest.NewMachine(), enginetest.NewMachine()
	owner.SetLink(8*pacer.Mbps, &budget, false) // a datagram a millisecond
	guest.SetLink(8*pacer.Mbps, &budget, true)
	mine, theirs := tick(owner, 4*time.Millisecond, timer.Normal), tick(guest, 100*us, timer.Normal)
	for range 100_000 {
		owner.Run(20 * us)
		guest.Run(20 * us)
	}
	if all := mine.sent + theirs.sent; mine.late > 0 || all < 1995 || all > 2005 {
		t.Errorf("in 2 s the owner sent %d, %d of them late, and the guest %d", mine.sent, mine.late, theirs.sent)
	}
}
