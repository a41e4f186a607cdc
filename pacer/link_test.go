package pacer

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// sharer is a flow that always has more of its one size to send.
type sharer struct {
	rate     Bitrate
	size     Size
	priority Priority
	line     Line
	member   Member[*sharer]
	times    []Time
}

type sending struct {
	at, offered Time
	by          *sharer
}

// share runs flows on a link for a while.
func share(rate Bitrate, flows []*sharer, length time.Duration) (sent []sending) {
	link := NewLink[*sharer](Config{Rate: rate.Rate()})
	for _, f := range flows {
		f.line, f.member.Flow, f.member.Rate = NewLine(Config{Rate: f.rate.Rate()}), f, f.rate.Rate()
		f.line.Resume(0)
	}
	offered := map[*sharer]Time{}
	for now := Time(0); now < Time(length); {
		next := link.Due()
		for _, f := range flows {
			if !f.member.Waiting() {
				next = min(next, f.line.Due())
			}
		}
		now = max(now, next)
		for _, f := range flows {
			if !f.member.Waiting() && f.line.Due() <= now {
				link.Offer(&f.member, f.line.Due(), f.size, f.priority)
				offered[f] = now
			}
		}
		if link.Due() <= now {
			f := link.Peek().Flow
			f.line.Hold(link.Pop(now))
			f.line.Send(now, f.size)
			f.times, sent = append(f.times, now), append(sent, sending{now, offered[f], f})
		}
	}
	return sent
}

// fairShares is the textbook answer: each priority in turn fills up evenly, as water does.
func fairShares(rate Bitrate, flows []*sharer) map[*sharer]float64 {
	shares, left := map[*sharer]float64{}, float64(rate)
	for p := High; p >= Low; p-- {
		equals := slices.DeleteFunc(slices.Clone(flows), func(f *sharer) bool { return f.priority != p })
		slices.SortFunc(equals, func(a, b *sharer) int { return int(a.rate - b.rate) })
		for i, f := range equals {
			shares[f] = min(float64(f.rate), left/float64(len(equals)-i))
			left -= shares[f]
		}
	}
	return shares
}

func TestStallIsLatenessAndNoWaitForTheLink(t *testing.T) {
	for _, offerFirst := range []bool{true, false} {
		link, wire := NewLink[int](Config{Rate: thousandAMillisecond}), ms
		first, second := &Member[int]{Rate: thousandAMillisecond}, &Member[int]{Rate: thousandAMillisecond}
		link.Offer(first, 0, 1000, High)
		if offerFirst {
			link.Offer(second, 0, 1000, Normal)
		}
		late := link.Pop(Time(200 * ms))
		if !offerFirst {
			link.Offer(second, 0, 1000, Normal)
		}
		if next := link.Pop(link.Due()); late.Held != 0 || next.Held != wire {
			t.Errorf("after a stall, the first was held for %v and the second for %v", late.Held, next.Held)
		}
	}
}

func TestLayeredBucketKeepsItsRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const length, rate = 4 * time.Second, 20 * Mbps
		var flows []*sharer
		var largest Size
		for range rapid.IntRange(1, 6).Draw(t, "flows") {
			f := &sharer{
				rate: Bitrate(rapid.IntRange(1, 25).Draw(t, "rate")) * Mbps, size: Size(rapid.IntRange(200, 1500).Draw(t, "size")),
				priority: rapid.SampledFrom([]Priority{Low, Normal, Normal, High}).Draw(t, "priority"),
			}
			flows, largest = append(flows, f), max(largest, f.size)
		}
		sent := share(rate, flows, length)

		var free Time
		for i, s := range sent {
			if s.at < free || s.at > max(free, s.offered)+1 {
				t.Fatalf("item %d, on offer from %d, left at %d on a link that was free at %d", i, s.offered, s.at, free)
			}
			for j := i - 1; j >= 0 && sent[j].at >= s.offered; j-- {
				if sent[j].by.priority < s.by.priority && sent[j].at > s.offered {
					t.Fatalf("item %d waited for item %d, of a lower priority", i, j)
				}
			}
			free = s.at.Add(rate.Rate().TimeFor(s.by.size))
		}
		for f, want := range fairShares(rate, flows) {
			// Within any window, a flow is at most one item of its own and one of the largest over its rate.
			policer := NewMeter(f.rate.Rate(), f.size+largest+1)
			for i, at := range f.times {
				if !policer.Allow(at, f.size) {
					t.Fatalf("item %d passes the rate of %v", i, f.rate)
				}
			}
			// Behind a run of higher items a flow may wait for more than the one item that it can make up.
			within := 0.02*want + 1e4
			if slices.ContainsFunc(flows, func(other *sharer) bool { return other.priority > f.priority }) {
				within = 0.04 * float64(rate)
			}
			if got := float64(BitrateOf(Size(len(f.times))*f.size, length)); math.Abs(got-want) > within {
				t.Fatalf("the flow of %v, size %d, priority %d got %.0f, want %.0f", f.rate, f.size, f.priority, got, want)
			}
		}
	})
}

func TestLinkNeverRepaysAStall(t *testing.T) {
	link := NewLink[int](Config{Rate: thousandAMillisecond})
	m := Member[int]{Rate: thousandAMillisecond}
	link.Offer(&m, 0, 1000, Normal)
	link.Pop(Time(100 * ms))
	if link.Offer(&m, 0, 1000, Normal); link.Due() != Time(101*ms) {
		t.Fatalf("due at %v", time.Duration(link.Due()))
	}
}

func TestHigherPriorityLeavesTheBucketFirstAndHasItsOwnRoom(t *testing.T) {
	b := filled(t, Config{Rate: thousandAMillisecond, Capacity: 3000}, 3)
	b.Peek()
	if err := b.PushAt(0, 9, 1000, High); err != nil {
		t.Fatal(err)
	}
	b.Reconfigure(Config{Rate: thousandAMillisecond, Capacity: 1})
	var order []int
	for b.Len() > 0 {
		item, _ := b.Pop(b.Due())
		order = append(order, item)
	}
	if !slices.Equal(order, []int{0, 9, 1, 2}) {
		t.Fatal(order)
	}
}
