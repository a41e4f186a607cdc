package meter

import (
	"cmp"
	"time"

	"evenflow/internal/ring"
	"evenflow/pacer"
)

// PeakWindows are the lengths over which Arrivals finds the peak rate.
var PeakWindows = [...]time.Duration{time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Second}

// Arrivals measures how evenly a flow arrives, in one pass. It keeps the last
// second's packets, as a second is judged against its own mean rate unless Rate
// is set. It allocates as that store grows.
type Arrivals struct {
	// Rate, if set, is what the flow should run at.
	Rate pacer.Bitrate
	// Budget is how many more packets may be kept, by all the meters that share it.
	Budget *int
	// Level, if set, is told how full the virtual buffer is after each packet.
	Level func(at pacer.Time, level time.Duration)

	// Spacing has the gap error.
	Spacing Spacing
	// DelayFactor is that of RFC 4445, in the worst second. Perfect pacing gives one datagram's time.
	DelayFactor time.Duration
	// Burst is the longest run of clumped packets.
	Burst Burst
	// Judged is set once those three have anything to go on.
	Judged bool

	recent  ring.Ring[point] // each packet, with the bytes before it
	total   pacer.Size
	windows [len(PeakWindows)]window
	pending int     // packets at the back of recent that are not judged yet
	perByte float64 // the nanoseconds that a byte took in the last second judged
	burst   Burst
}

type window struct {
	packets int // at the back of recent
	peak    pacer.Size
	spoilt  bool // it once held more packets than could be kept
}

// Burst is a run of packets with gaps under half their nominal length.
type Burst struct {
	Packets  int
	Bytes    pacer.Size
	Duration time.Duration
}

// Observe notes a packet. Times must not step back.
func (a *Arrivals) Observe(at pacer.Time, size pacer.Size) {
	full := !a.makeRoom()
	if a.pending > 0 && (at.Sub(a.back(a.pending).at) >= time.Second || full && a.pending == a.recent.Len()) {
		a.close(point{at, a.total})
	}
	if full {
		a.recent.PopFront()
	}
	*a.recent.Push() = point{at, a.total}
	a.total += size
	a.pending++

	for i := range a.windows {
		w := &a.windows[i]
		if w.packets++; w.packets > a.recent.Len() {
			w.packets, w.spoilt = a.recent.Len(), true
		}
		for at.Sub(a.back(w.packets).at) >= PeakWindows[i] {
			w.packets--
		}
		w.peak = max(w.peak, a.total-a.back(w.packets).bytes)
	}
	for a.recent.Len() > max(a.pending, a.windows[len(a.windows)-1].packets) {
		a.recent.PopFront()
	}
}

// back returns the n-th packet from the newest, which is the first.
func (a *Arrivals) back(n int) point { return *a.recent.At(a.recent.Len() - n) }

func (a *Arrivals) makeRoom() bool {
	const free = 128 // packets that any flow may keep
	if n := a.recent.Len(); a.recent.Free() == 0 && (n < free || *a.Budget >= n) {
		if a.recent.Grow(); n >= free {
			*a.Budget -= n
		}
	}
	return a.recent.Free() > 0
}

// close judges the pending packets, whose second ends with the next arrival. If a
// pause follows them, it would make their mean far too low, so the last one stands.
func (a *Arrivals) close(next point) {
	const enough, paused = 8, time.Second * 5 / 4
	first, perByte := a.back(a.pending), a.meanUpTo(next)
	if a.pending >= enough && next.at.Sub(first.at) > paused {
		perByte = cmp.Or(a.perByte, a.meanUpTo(point{first.at.Add(time.Second), next.bytes}))
	}
	a.judge(perByte, next.at)
}

// meanUpTo returns the nanoseconds a byte from the first pending packet to end, or 0 if there is no telling.
func (a *Arrivals) meanUpTo(end point) float64 {
	first := a.back(a.pending)
	if end.bytes == first.bytes {
		return 0
	}
	return float64(end.at-first.at) / float64(end.bytes-first.bytes)
}

// judge measures the pending packets, against Rate or else the given mean, up to end.
func (a *Arrivals) judge(perByte float64, end pacer.Time) {
	first, count := a.back(a.pending), a.pending
	if a.pending, a.perByte = 0, perByte; a.Rate > 0 {
		perByte = 8e9 / float64(a.Rate)
	} else if perByte == 0 {
		a.Spacing.Pause()
		return
	}
	a.Judged = true
	// The virtual buffer, in nanoseconds of data, just before a packet and just after.
	var lowest, highest float64
	level := func(p point, bytes pacer.Size) float64 {
		return float64(bytes-first.bytes)*perByte - float64(p.at-first.at)
	}
	lowest = min(lowest, level(point{at: end}, a.total))
	for n := count; n > 0; n-- {
		p := a.back(n)
		lowest = min(lowest, level(p, p.bytes))
	}
	for n := count; n > 0; n-- {
		p, after := a.back(n), a.total
		if n > 1 {
			after = a.back(n - 1).bytes
		}
		highest = max(highest, level(p, after))
		a.space(p.at, after-p.bytes, time.Duration(float64(after-p.bytes)*perByte))
		if a.Level != nil {
			a.Level(p.at, time.Duration(level(p, after)-lowest))
		}
	}
	a.DelayFactor = max(a.DelayFactor, time.Duration(highest-lowest))
}

func (a *Arrivals) space(at pacer.Time, size pacer.Size, nominal time.Duration) {
	clumped, gap := a.Spacing.Clumped, at.Sub(a.Spacing.last)
	if a.Spacing.Observe(at, nominal); a.Spacing.Clumped == clumped {
		a.burst, gap = Burst{}, 0
	}
	a.burst = Burst{a.burst.Packets + 1, a.burst.Bytes + size, a.burst.Duration + gap}
	if a.burst.Packets > a.Burst.Packets {
		a.Burst = a.burst
	}
}

// Finish judges the last packets. If they span under half a second they keep the
// last mean. Their own runs to the start of their last burst, whose end is not seen.
func (a *Arrivals) Finish() {
	if a.pending == 0 || a.pending == 1 && !a.Judged {
		return
	}
	span := a.back(1).at.Sub(a.back(a.pending).at)
	if a.perByte > 0 && span < time.Second/2 {
		a.judge(a.perByte, a.back(1).at)
		return
	}
	n := 1
	for n < a.pending-1 && a.back(n).at.Sub(a.back(n+1).at) < span/time.Duration(2*a.pending) {
		n++
	}
	a.judge(a.meanUpTo(a.back(n)), a.back(1).at)
}

// Peak returns the highest rate over the i-th of PeakWindows.
func (a *Arrivals) Peak(i int) (rate pacer.Bitrate, known bool) {
	return pacer.BitrateOf(a.windows[i].peak, PeakWindows[i]), !a.windows[i].spoilt
}
