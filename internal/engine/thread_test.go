package engine

import (
	"testing"

	"evenflow/internal/testkit"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// restless always has a datagram overdue.
type restless struct{ sent int }

func (*restless) Due() pacer.Time                  { return 0 }
func (*restless) Prepare(pacer.Time) (Offer, bool) { return Offer{}, true }
func (*restless) Stage()                           {}
func (r *restless) Send(pacer.Time, pacer.Wait)    { r.sent++ }

func TestThreadWithNoTimeToSpareStillReadsEverySourceAndAnswers(t *testing.T) {
	e, err := Start(Options{})
	testkit.Must(t, err)
	defer e.Close()
	flow, read := &restless{}, make([]int, 100)
	slot := &Slot{Flow: flow}
	for i := range read {
		wakeup, err := timer.NewWakeup()
		testkit.Must(t, err)
		t.Cleanup(wakeup.Close)
		wakeup.Signal() // and it stays ready, like a flooded socket
		e.Do(func() { _, err = e.Watch(nil, wakeup.Source(), func(_ pacer.Time, limit int) { read[i] += limit }) })
		testkit.Must(t, err)
	}
	e.Do(func() { clear(read); e.Add(slot) })
	testkit.Eventually(t, "many sends", func() (done bool) {
		e.Do(func() { done = flow.sent > 100_000 })
		return done
	})
	e.Do(func() {
		for i, n := range read {
			if share := flow.sent * readsPerSend / len(read); n < share*8/10 || n > share*12/10 {
				t.Errorf("source %d could give %d datagrams while %d were sent", i, n, flow.sent)
			}
		}
		e.Remove(slot)
	})
}
