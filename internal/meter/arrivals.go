package meter

import (
	"cmp"
	"time"

	"evenflow/internal/ring"
	"evenflow/pacer"
)

// PeakWindows are the lengths over which Arrivals finds the peak rate.
var PeakWindows = [...]time.Duration{time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Second}

// Arrivals measures how evenly a flow arrives, in one pass. Unless Rate is set, each second is
// measured against its own mean rate, so the last second's packets are kept. It allocates when that
// store has to grow.
type Arrivals struct {
	// Rate, if set, is what the flow should run at.
	Rate pacer.Bitrate
	// Budget is how many more packets may be kept. Several meters can share one.
	Budget *int
	// Level, if set, is called for each packet with the level of RFC 4445's virtual buffer, which
	// drains at a constant rate.
	Level func(at pacer.Time, level time.Duration)

	// Spacing has the gap error.
	Spacing Spacing
	// DelayFactor is that of RFC 4445, in the worst second. Perfect pacing gives one datagram's time.
	DelayFactor time.Duration
	// Burst is the longest run of clumped packets.
	Burst Burst
	// Judged reports whether Spacing, DelayFactor and Burst hold any measurement yet.
	Judged bool

	recent  ring.Ring[point] // each packet's time, and the flow's total bytes before it
	total   pacer.Size
	windows [len(PeakWindows)]window
	pending int     // how many of the newest packets in recent are not measured yet
	perByte float64 // nanoseconds per byte in the last second that was measured
	burst   Burst
}

// window is a sliding window over which the peak rate is found.
type window struct {
	packets    int // how many of the newest packets in recent it covers
	peak       pacer.Size
	overflowed bool // it once covered more packets than could be kept, so peak is unreliable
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
		a.endSecond(point{at, a.total})
	}
	if full {
		a.recent.PopFront()
	}
	*a.recent.Push() = point{at, a.total}
	a.total += size
	a.pending++

	for i := range a.windows {
		w := &a.windows[i]
		w.packets++
		if w.packets > a.recent.Len() {
			w.packets, w.overflowed = a.recent.Len(), true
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

// back returns the n-th newest packet; back(1) is the newest.
func (a *Arrivals) back(n int) point { return *a.recent.At(a.recent.Len() - n) }

func (a *Arrivals) makeRoom() bool {
	const free = 128 // packets that any flow may keep
	if n := a.recent.Len(); a.recent.Free() == 0 && (n < free || *a.Budget >= n) {
		a.recent.Grow()
		if n >= free {
			*a.Budget -= n
		}
	}
	return a.recent.Free() > 0
}

// endSecond measures the pending packets, taking the next arrival as the end of their second. A pause
// before that arrival would make their mean rate far too low, so the previous second's mean is then
// used.
func (a *Arrivals) endSecond(next point) {
	const enough, paused = 8, time.Second * 5 / 4
	first, perByte := a.back(a.pending), a.meanUpTo(next)
	if a.pending >= enough && next.at.Sub(first.at) > paused {
		perByte = cmp.Or(a.perByte, a.meanUpTo(point{first.at.Add(time.Second), next.bytes}))
	}
	a.measurePending(perByte, next.at)
}

// meanUpTo returns the mean nanoseconds per byte from the first pending packet to end, or 0 if no
// bytes came between them.
func (a *Arrivals) meanUpTo(end point) float64 {
	first := a.back(a.pending)
	if end.bytes == first.bytes {
		return 0
	}
	return float64(end.at-first.at) / float64(end.bytes-first.bytes)
}

// measurePending measures the pending packets up to end, against Rate if that is set, or else against
// perByte, in nanoseconds per byte.
func (a *Arrivals) measurePending(perByte float64, end pacer.Time) {
	first, count := a.back(a.pending), a.pending
	a.pending, a.perByte = 0, perByte
	if a.Rate > 0 {
		perByte = 8e9 / float64(a.Rate)
	} else if perByte == 0 {
		a.Spacing.Pause()
		return
	}
	a.Judged = true
	// The virtual buffer's level is in nanoseconds of data. It is lowest just before a packet, and
	// highest just after one.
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
		a.observeSpacing(p.at, after-p.bytes, time.Duration(float64(after-p.bytes)*perByte))
		if a.Level != nil {
			a.Level(p.at, time.Duration(level(p, after)-lowest))
		}
	}
	a.DelayFactor = max(a.DelayFactor, time.Duration(highest-lowest))
}

func (a *Arrivals) observeSpacing(at pacer.Time, size pacer.Size, nominal time.Duration) {
	clumped, gap := a.Spacing.Clumped, at.Sub(a.Spacing.last)
	a.Spacing.Observe(at, nominal)
	if a.Spacing.Clumped == clumped {
		a.burst, gap = Burst{}, 0
	}
	a.burst = Burst{a.burst.Packets + 1, a.burst.Bytes + size, a.burst.Duration + gap}
	if a.burst.Packets > a.Burst.Packets {
		a.Burst = a.burst
	}
}

// Finish measures the remaining packets. If they span under half a second, it uses the previous
// second's mean rate. Otherwise it takes their own mean up to the start of their last burst, because
// the gap after that burst is unknown.
func (a *Arrivals) Finish() {
	if a.pending == 0 || a.pending == 1 && !a.Judged {
		return
	}
	span := a.back(1).at.Sub(a.back(a.pending).at)
	if a.perByte > 0 && span < time.Second/2 {
		a.measurePending(a.perByte, a.back(1).at)
		return
	}
	n := 1
	for n < a.pending-1 && a.back(n).at.Sub(a.back(n+1).at) < span/time.Duration(2*a.pending) {
		n++
	}
	a.measurePending(a.meanUpTo(a.back(n)), a.back(1).at)
}

// Peak returns the highest rate over the i-th of PeakWindows. known is false if that window held more
// packets than could be kept.
func (a *Arrivals) Peak(i int) (rate pacer.Bitrate, known bool) {
	return pacer.BitrateOf(a.windows[i].peak, PeakWindows[i]), !a.windows[i].overflowed
}
