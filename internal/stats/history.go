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

// History is the bytes that came in and went out in each of the last bins, oldest first.
type History struct{ In, Out [HistoryBins]uint32 }

// HistoryRing gathers a History. The zero value is ready to use.
type HistoryRing struct {
	bins [HistoryBins + 1]struct{ in, out uint32 } // one more, for the bin in progress
	at   int
	ends pacer.Time
}

func (r *HistoryRing) advance(now pacer.Time) {
	if now.Sub(r.ends) > (HistoryBins+1)*HistoryBin {
		*r = HistoryRing{ends: now}
	}
	for ; now >= r.ends; r.ends = r.ends.Add(HistoryBin) {
		r.at = (r.at + 1) % len(r.bins)
		r.bins[r.at].in, r.bins[r.at].out = 0, 0
	}
}

// Add counts bytes that came in and went out at now.
func (r *HistoryRing) Add(now pacer.Time, in, out int) {
	if now >= r.ends {
		r.advance(now)
	}
	r.bins[r.at].in += uint32(in)
	r.bins[r.at].out += uint32(out)
}

// Report fills h with the bins that had ended by now.
func (r *HistoryRing) Report(now pacer.Time, h *History) {
	r.advance(now)
	for i := range HistoryBins {
		bin := r.bins[(r.at+1+i)%len(r.bins)]
		h.In[i], h.Out[i] = bin.in, bin.out
	}
}
