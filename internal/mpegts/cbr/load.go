package cbr

import "evenflow/internal/ring"

const (
	// Packets are counted in bins of 2.4 ms, and bins are summed up in blocks.
	binBits   = 16
	binTime   = Ticks(1) << binBits
	blockBits = binBits + 4
	blockBins = 1 << (blockBits - binBits)

	// A load keeps bins for the loadPast before the output's position. A scan holds for at most loadView.
	loadPast = 2 * second
	loadView = 5 * second
)

// load counts the packets of all lanes by the time that they are to be out. From that it finds when the
// output has to start sending without a pause. It looks ahead for all lanes together, as a backlog does for one.
type load struct {
	blocks ring.Queue[loadBlock]
	first  int64 // the number of the first block
	total  int
	// lastChanged is the number of the last block whose onward figures may be out of date.
	lastChanged int64
	cost        Ticks // of a packet

	// What the last scan found.
	outlook
	scanned Ticks
	// atWorst is a time before which the output need not start, whatever has been added since.
	atWorst Ticks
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
	// These are for its packets and all later ones.
	countOnward  int32
	latestOnward Ticks
}

// add counts a packet that is to be out by t.
func (l *load) add(t, position Ticks) {
	if l.total == 0 {
		start := int64(min(t, position)-loadPast) >> blockBits
		if start < l.first || start > l.first+int64(l.blocks.Len()) {
			l.blocks.Truncate(0)
			l.first, l.lastChanged = start, start
		}
	}
	for int64(t>>blockBits)-l.first >= int64(l.blocks.Len()) || l.blocks.Len() == 0 {
		*l.blocks.Push() = loadBlock{latest: never}
	}
	l.change(t, 1)
	l.atWorst = min(l.atWorst, t-binTime-Ticks(l.total)*l.cost)
}

// change adds n to the count for a time. Times before the first bin are counted there.
func (l *load) change(t Ticks, n int32) {
	bin := max(int64(t>>binBits)-l.first*blockBins, 0)
	b := l.blocks.At(int(bin / blockBins))
	b.bins[bin%blockBins] += n
	b.count += n
	b.stale = true
	l.total, l.lastChanged = l.total+int(n), max(l.lastChanged, l.first+bin/blockBins)
}

func (l *load) clear() {
	l.blocks.Truncate(0)
	l.total, l.scanned, l.atWorst = 0, always, always
}

func (l *load) setCost(cost Ticks) {
	l.cost, l.scanned, l.atWorst, l.lastChanged = cost, always, always, l.first+int64(l.blocks.Len())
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
	return max(l.scanned+binTime, l.atWorst) // sending packets never makes the start earlier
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
	l.outlook, l.scanned = outlook{latest: now + loadView, horizon: always}, now
	if l.total > 0 {
		i := l.sumUp()
		b := l.blocks.At(i)
		l.latest = min(l.latest, b.latestOnward)
		// The horizon is in the last block that asks for a start by now, with all those before it.
		for before := Ticks(0); b.latestOnward-before <= now; b = l.blocks.At(i) {
			work := Ticks(b.count) * l.cost
			if i++; b.count == b.countOnward || l.blocks.At(i).latestOnward-before-work > now {
				_, horizon := b.scan(l.cost, now-l.start(i-1)+before)
				l.horizon = l.start(i-1) + horizon
				break
			}
			before += work
		}
	}
	l.atWorst = l.latest
}

// sumUp brings the blocks' figures up to date, from the last that has changed back to the first with a packet, which it returns.
func (l *load) sumUp() int {
	i := min(max(int(l.lastChanged-l.first), 0), l.blocks.Len()-1)
	latest, count := never, int32(0)
	if i+1 < l.blocks.Len() {
		next := l.blocks.At(i + 1)
		latest, count = next.latestOnward, next.countOnward
	}
	for ; int(count) < l.total; i-- {
		b := l.blocks.At(i)
		if b.stale {
			b.latest, _ = b.scan(l.cost, always)
			b.stale = false
		}
		latest, count = min(l.start(i)+b.latest, latest-Ticks(b.count)*l.cost), count+b.count
		b.latestOnward, b.countOnward = latest, count
	}
	l.lastChanged = l.first + int64(i)
	return i + 1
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
