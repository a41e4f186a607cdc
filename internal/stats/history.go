package stats

import (
	"time"

	"evenflow/pacer"
)

// A [History] has HistoryBins bins, each of HistoryBin.
const (
	HistoryBin  = 20 * time.Millisecond
	HistoryBins = 150
)

// History is the bytes that came in and went out in each of the last bins, oldest first. A datagram
// goes out over the time that it takes at the rate, so a constant stream is level however far apart they are.
type History struct{ In, Out [HistoryBins]uint32 }

// HistoryRing gathers a History. The zero value is ready to use.
type HistoryRing struct {
	bins [HistoryBins + 1]struct{ in, out uint32 } // one more, for the bin in progress
	at   int
	ends pacer.Time
	// owed is the bytes that go out from the end of the bin in progress until owedUntil.
	owed      uint32
	owedUntil pacer.Time
}

func (r *HistoryRing) advance(now pacer.Time) {
	if now.Sub(r.ends) > (HistoryBins+1)*HistoryBin {
		*r = HistoryRing{ends: now}
	}
	for now >= r.ends {
		began := r.ends
		r.at, r.ends = (r.at+1)%len(r.bins), began.Add(HistoryBin)
		r.bins[r.at].in, r.bins[r.at].out = 0, 0
		owed := r.owed
		r.owed = 0
		r.spread(owed, began, r.owedUntil)
	}
}

// spread counts bytes that go out between two times, of which the first is in the bin in progress.
func (r *HistoryRing) spread(bytes uint32, from, to pacer.Time) {
	if to > r.ends {
		later := uint32(int64(bytes) * int64(to-r.ends) / int64(to-from))
		bytes, r.owed, r.owedUntil = bytes-later, r.owed+later, to
	}
	r.bins[r.at].out += bytes
}

// AddInput counts bytes that came in at now.
func (r *HistoryRing) AddInput(now pacer.Time, bytes int) {
	if now >= r.ends {
		r.advance(now)
	}
	r.bins[r.at].in += uint32(bytes)
}

// AddOutput counts a datagram that left at now, and takes so long at the rate.
func (r *HistoryRing) AddOutput(now pacer.Time, bytes int, takes time.Duration) {
	if now >= r.ends {
		r.advance(now)
	}
	r.spread(uint32(bytes), now, now.Add(takes))
}

// Report fills h with the bins that had ended by now.
func (r *HistoryRing) Report(now pacer.Time, h *History) {
	r.advance(now)
	for i := range HistoryBins {
		bin := r.bins[(r.at+1+i)%len(r.bins)]
		h.In[i], h.Out[i] = bin.in, bin.out
	}
}
