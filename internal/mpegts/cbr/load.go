package cbr

import "evenflow/internal/ring"

const (
	// Packets are counted in bins of 2.4 ms, and bins are summed up in blocks.
	binBits   = 16
	binTime   = Ticks(1) << binBits
	blockBits = binBits + 6
	blockBins = 1 << (blockBits - binBits)

	// A load keeps bins for the loadPast before the output's position, and looks loadView beyond it.
	loadPast = 2 * second
	loadView = 10 * second
)

// load counts the packets of all lanes by the time that they are to be out. From that it finds when the
// output has to start sending without a pause. It looks ahead for all lanes together, as a backlog does for one.
type load struct {
	blocks ring.Queue[loadBlock]
	first  int64 // the number of the first block
	total  int
	cost   Ticks // of a packet

	// What the last scan found.
	outlook
	scanned Ticks
	added   bool // since then
}

// outlook is what the packets ahead ask of the output.
type outlook struct {
	// latest is when it has to start.
	latest Ticks
	// horizon is the last time by which the packets can only just be out, or cannot. Sending any that are wanted later is no help.
	horizon Ticks
}

type loadBlock struct {
	bins   [blockBins]int32
	count  int32
	stale  bool
	latest Ticks // for this block's packets alone, from its start
}

// add counts a packet that is to be out by t.
func (l *load) add(t, position Ticks) {
	if l.total == 0 {
		start := int64(min(t, position)-loadPast) >> blockBits
		if start < l.first || start > l.first+int64(l.blocks.Len()) {
			l.blocks.Truncate(0)
			l.first = start
		}
	}
	for int64(t>>blockBits)-l.first >= int64(l.blocks.Len()) || l.blocks.Len() == 0 {
		*l.blocks.Push() = loadBlock{}
	}
	l.change(t, 1)
	l.added = true
}

// change adds n to the count for a time. Times before the first bin are counted there.
func (l *load) change(t Ticks, n int32) {
	bin := max(int64(t>>binBits)-l.first*blockBins, 0)
	b := l.blocks.At(int(bin / blockBins))
	b.bins[bin%blockBins] += n
	b.count += n
	b.stale = true
	l.total += int(n)
}

func (l *load) clear() {
	l.blocks.Truncate(0)
	l.total, l.scanned = 0, always
}

func (l *load) setCost(cost Ticks) {
	l.cost, l.scanned = cost, always
	for i := range l.blocks.Len() {
		l.blocks.At(i).stale = true
	}
}

// trim forgets the empty blocks that are well past.
func (l *load) trim(position Ticks) {
	for l.blocks.Len() > 0 && l.blocks.At(0).count == 0 && Ticks(l.first+1)<<blockBits < position-loadPast {
		l.blocks.PopFront()
		l.first++
	}
}

// nextScan returns the time up to which the last scan holds.
func (l *load) nextScan() Ticks {
	if l.added {
		return l.scanned + binTime
	}
	return max(l.scanned+binTime, l.latest) // sending packets never makes the start earlier
}

// at returns the outlook at a time, which is up to a bin old.
func (l *load) at(now Ticks) outlook {
	if now >= l.nextScan() || now < l.scanned {
		l.scan(now)
	}
	return l.outlook
}

// scan takes each packet to be wanted at the start of its bin.
func (l *load) scan(now Ticks) {
	l.outlook, l.scanned, l.added = outlook{latest: now + loadView/2, horizon: always}, now, false
	var before, beforeLast Ticks // the work in the blocks so far
	last := -1
	for i, left := 0, l.total; left > 0 && l.start(i) < now+loadView; i++ {
		b := l.blocks.At(i)
		if b.count == 0 {
			continue
		}
		if b.stale {
			b.latest, _ = b.scan(l.cost, always)
			b.stale = false
		}
		latest := l.start(i) + b.latest - before
		if l.latest = min(l.latest, latest); latest <= now {
			last, beforeLast = i, before
		}
		before += Ticks(b.count) * l.cost
		left -= int(b.count)
	}
	if last >= 0 {
		_, horizon := l.blocks.At(last).scan(l.cost, now-l.start(last)+beforeLast)
		l.horizon = l.start(last) + horizon
	}
}

func (l *load) start(block int) Ticks { return Ticks(l.first+int64(block)) << blockBits }

// scan returns the outlook for the block alone, with all times from its start.
func (b *loadBlock) scan(cost, now Ticks) (latest, horizon Ticks) {
	latest = never
	var work Ticks
	for i, n := range &b.bins {
		if n == 0 {
			continue
		}
		work += Ticks(n) * cost
		start := Ticks(i)*binTime - work + cost // of the first packet, if the last is to start on time
		if latest = min(latest, start); start <= now {
			horizon = Ticks(i+1) * binTime
		}
	}
	return latest, horizon
}
