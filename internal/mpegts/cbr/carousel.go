package cbr

import (
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/psi"
)

// repeatAfter is when a PAT or PMT is repeated, less a datagram's time. TR 101 290 wants one every 500 ms, and the rest is for its wait for a slot.
const repeatAfter = 400 * millisecond

// carousel holds the PAT and PMTs that are on air, which may be seconds behind those that have come in.
type carousel struct {
	tables []*airedTable // the PAT's programmes, after the PAT itself
	period Ticks
}

type airedTable struct {
	psi.Table
	psi.Programme // zero for the PAT
	pcrPID        mpegts.PID
	track         *track // set once it has been sent
	sent          Ticks
}

// names reports whether a PMT has the PID as its PCR_PID.
func (c *carousel) names(pid mpegts.PID) bool {
	return slices.ContainsFunc(c.tables, func(t *airedTable) bool { return t.Number != 0 && t.Whole() && t.pcrPID == pid })
}

func (c *carousel) find(p psi.Programme) *airedTable {
	if len(c.tables) == 0 {
		c.tables = append(c.tables, &airedTable{})
	}
	if i := slices.IndexFunc(c.tables, func(t *airedTable) bool { return t.Programme == p }); i >= 0 {
		return c.tables[i]
	}
	return nil
}

// followPAT keeps a table for each programme in the PAT, and no other.
func (c *carousel) followPAT() {
	tables := []*airedTable{c.tables[0]}
	for _, p := range c.tables[0].Programmes() {
		t := c.find(p)
		if t == nil {
			t = &airedTable{Programme: p}
		}
		tables = append(tables, t)
	}
	c.tables = tables
}

// noteTableSent reads a packet of a table as it leaves.
func (m *mux) noteTableSent(tr *track, p *mpegts.Packet) {
	tr.tables.aired.Put(p, func(s psi.Section) bool {
		var t *airedTable
		switch {
		case s.TableID() == psi.PAT && tr.pid == psi.PATPID:
			t = m.carousel.find(psi.Programme{})
		case s.TableID() == psi.PMT && s.Extension() != 0:
			t = m.carousel.find(psi.Programme{Number: s.Extension(), PMTPID: tr.pid})
		}
		if t == nil || !s.Current() {
			return false
		}
		t.track, t.sent = tr, m.now
		if !t.Update(s) {
			return false
		}
		if t.Number == 0 {
			m.carousel.followPAT()
		} else {
			t.pcrPID = s.ProgrammeMap().PCRPID
		}
		m.renameClocks()
		return false
	})
}

// repeatTables puts each table that is getting old at the front of its lane.
func (m *mux) repeatTables() {
	for _, t := range m.carousel.tables {
		if m.now-t.sent < m.carousel.period || !t.Whole() {
			continue
		}
		l := t.track.lane
		if l.repeats.Len() > 0 && l.repeats.Back().source != m.position() || l.left < l.ready && continuesSection(&l.entries.At(0).packet) {
			continue
		}
		for _, s := range t.Sections {
			for p := range s.Packets(t.track.pid) {
				*l.repeats.Push() = entry{packet: p, flags: inserted, step: 1, source: m.position(), release: always, target: m.position(), deadline: m.position()}
			}
		}
		m.stats.RepeatedTables++
		m.activate(l)
	}
}

func continuesSection(p *mpegts.Packet) bool {
	payload := p.Payload()
	return len(payload) > 0 && (!p.PayloadUnitStart() || payload[0] != 0)
}

// restart gives a new source its usual time to send its own tables, after the output has been stopped.
func (c *carousel) restart(now Ticks) {
	for _, t := range c.tables {
		t.sent = now
	}
}
