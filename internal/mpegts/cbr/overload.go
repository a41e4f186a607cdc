package cbr

const (
	// Another lane is blamed for an overload if it is still blameBehind its targets, blameAfter the last was.
	blameBehind = 200 * millisecond
	blameAfter  = 2 * second
	// usualMemory is how many looks it takes a lane's usual length to follow a change: about ten seconds.
	usualMemory = 512
	// dropsPerDatagram spreads out the work of dropping.
	dropsPerDatagram = 256
)

// overload deals with a source that has more than the rate can carry.
type overload struct {
	// limit is how far past their deadlines a lane's packets may get before they are dropped, or never.
	limit    Ticks
	dropping bool
	troubled Ticks // when harm was last done
	blamed   Ticks // when a lane last was
}

type overloadLane struct {
	overloaded  bool // it gets only the slots that other lanes leave
	dropping    bool
	usualLength float64
}

// findOverload keeps one programme's overload from making the frames of others late. It blames the lane that has grown most.
func (m *mux) findOverload() {
	position := m.position()
	var worst *lane
	heavy, blamed, behind := 0, false, false
	for _, l := range m.lanes {
		if l.clock == nil && l.left < l.ready && position-l.entries.At(0).deadline > m.overload.limit {
			l.dropping, m.overload.dropping = true, true
		}
		if l.class == light {
			continue
		}
		heavy++
		if l.overloaded {
			blamed = true
			continue
		}
		behind = behind || position-l.head.target > blameBehind && m.now-m.overload.blamed > blameAfter
		if worst == nil || l.growth() > worst.growth() {
			worst = l
		}
	}
	overloaded := (heavy > 1 || blamed) && m.byDeadline.at(position).latest < position
	if overloaded && worst != nil && (!blamed || behind) {
		worst.overloaded, m.overload.blamed = true, m.now
	}
	for _, l := range m.lanes {
		if !overloaded && l.due > position-blameBehind {
			l.overloaded = false
			l.usualLength += l.growth() / usualMemory
		}
	}
}

func (l *lane) growth() float64 { return float64(l.entries.Len()) - l.usualLength }

// dropLateFrames drops, from each lane that is too far behind, all up to the first frame that can still be in time.
func (m *mux) dropLateFrames() {
	if !m.overload.dropping {
		return
	}
	m.overload.dropping, m.overload.troubled = false, m.now
	for i := len(m.lanes) - 1; i >= 0; i-- { // activate may remove the lane
		l := m.lanes[i]
		if !l.dropping {
			continue
		}
		for n := 0; n < dropsPerDatagram && l.dropping; n++ {
			l.dropping = l.left < l.ready && m.dropFirst(l)
		}
		m.overload.dropping = m.overload.dropping || l.dropping
		m.activate(l)
	}
}

// dropFirst drops a lane's first entry, and reports true, unless sending can start again with it.
func (m *mux) dropFirst(l *lane) bool {
	e := l.entries.At(0)
	if e.deadline > m.position() && (e.packet.PayloadUnitStart() || !e.is(timed)) {
		return false
	}
	if !e.is(withdrawn) {
		if l.track != nil {
			l.track.sentCounter += e.step // so that the decoder knows
		}
		m.withdraw(l, l.left)
		m.stats.Overflow++
	}
	l.pop()
	return true
}
