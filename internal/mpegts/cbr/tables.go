package cbr

import (
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/psi"
	"evenflow/internal/mpegts/tstd"
)

// tableReader joins the sections of a PID that carries tables, as they come in and as they go on air.
type tableReader struct {
	incoming, aired psi.Assembler
	// former is the PMT of a programme that had this PID. A receiver may still hold its version.
	former psi.Table
}

// programmeTables are the source's tables, as far as its packets have been put into lanes.
type programmeTables struct {
	pat, cat, nit, sdt psi.Table
	programmes         []*programme
}

type programme struct {
	psi.Programme
	table    psi.Table
	pmt, pcr *track // either may be nil
	streams  []*track
}

func (d *demux) trackFor(pid mpegts.PID) *track {
	return d.timeline.tracks.get(pid, d.timeline.frontierIndex)
}

// fixedRole sets a track up if its PID has a fixed meaning.
func (d *demux) fixedRole(tr *track) {
	switch pid := tr.pid; {
	case tr.programme != nil, tr.tables != nil:
	case pid == psi.PATPID:
		tr.carryTables(tstd.SystemTable)
	case pid == psi.CATPID:
		tr.carryTables(tstd.SystemTable)
		if pat := d.trackFor(psi.PATPID); pat != nil {
			tr.lane.buffer = pat.lane.buffer
		}
	case pid == psi.NITPID, pid == psi.SDTPID:
		tr.carryTables(tstd.ServiceInformation)
	case pid > psi.NITPID && pid < psi.FirstFreePID:
		tr.setKind(tstd.ServiceInformation)
	}
}

func (tr *track) carryTables(kind tstd.Kind) {
	if tr.tables == nil {
		tr.tables = &tableReader{}
	}
	tr.setKind(kind)
}

// readTables reads the entry that has just been added to a lane of tables. Entries are held until their section has
// ended, as its version may have to change, and what it changes may have to leave first.
func (d *demux) readTables(tr *track, e *entry) {
	l, a := tr.lane, &tr.tables.incoming
	if !e.is(duplicate) {
		a.Put(&e.packet, func(s psi.Section) bool { return d.readSection(tr, s) })
	}
	switch {
	case a.Open() == 0:
		d.mux.commit(l, l.pushed())
	case a.Open() == 1 && e.packet.PayloadUnitStart() && !e.is(duplicate):
		d.mux.commit(l, l.pushed()-1)
	}
}

// readSection follows a section, and reports whether it has changed its version.
func (d *demux) readSection(tr *track, s psi.Section) (renumbered bool) {
	t := &d.tables
	var table *psi.Table
	var p *programme
	switch id := s.TableID(); {
	case id == psi.PAT && tr.pid == psi.PATPID:
		table = &t.pat
	case id == psi.CAT && tr.pid == psi.CATPID:
		table = &t.cat
	case id == psi.NIT && tr.pid == psi.NITPID:
		table = &t.nit
	case id == psi.SDT && tr.pid == psi.SDTPID:
		table = &t.sdt
	case id == psi.PMT:
		if p = t.find(psi.Programme{Number: s.Extension(), PMTPID: tr.pid}); p == nil {
			return false
		}
		table = &p.table
	default:
		return false
	}
	renumbered = table.Renumber(s)
	changed := table.Update(s)
	switch {
	case table == &t.pat && changed:
		d.followPAT(tr)
	case p != nil && s.Current() && (changed || p.streams == nil):
		d.followPMT(p, s.ProgrammeMap())
	}
	return renumbered
}

func (t *programmeTables) find(wanted psi.Programme) *programme {
	if i := slices.IndexFunc(t.programmes, func(p *programme) bool { return p.Programme == wanted }); i >= 0 {
		return t.programmes[i]
	}
	return nil
}

// followPAT starts and ends programmes.
func (d *demux) followPAT(pat *track) {
	t, listed := &d.tables, d.tables.pat.Programmes()
	t.programmes = slices.DeleteFunc(t.programmes, func(p *programme) bool {
		if slices.Contains(listed, p.Programme) || !t.pat.Whole() {
			return false
		}
		for _, tr := range p.streams {
			d.unlist(tr, p, pat.lane)
		}
		if p.pmt != nil && p.pmt.tables != nil {
			p.pmt.tables.former = p.table
			pat.lane.holdSection(p.pmt.lane)
		}
		return true
	})
	for _, entry := range listed {
		if t.find(entry) != nil || len(t.programmes) == psi.MaxProgrammes {
			continue
		}
		p := &programme{Programme: entry, pmt: d.trackFor(entry.PMTPID)}
		t.programmes = append(t.programmes, p)
		if p.pmt != nil {
			p.pmt.carryTables(tstd.SystemTable)
			p.table, p.pmt.tables.former = p.pmt.tables.former, psi.Table{}
			p.pmt.lane.waitFor(pat.lane, pat.lane.pushed())
		}
	}
}

// followPMT starts, changes and ends a programme's streams. A stream that stays as it was depends on neither version.
func (d *demux) followPMT(p *programme, m psi.ProgrammeMap) {
	unchanged := func(tr *track, s *psi.Stream) bool {
		return tr.programme != nil && tr.listing.PID == s.PID && tr.listing.Type == s.Type && tstd.KindOf(&tr.listing) == tstd.KindOf(s) &&
			slices.Equal(tr.listing.ECMPIDs, s.ECMPIDs)
	}
	for _, tr := range p.streams {
		if !slices.ContainsFunc(m.Streams, func(s psi.Stream) bool { return unchanged(tr, &s) }) {
			d.unlist(tr, p, p.pmt.lane)
		}
	}
	p.pcr, p.streams = d.trackFor(m.PCRPID), []*track{}
	for _, s := range m.Streams {
		tr := d.trackFor(s.PID)
		if tr == nil || s.PID < psi.NITPID || d.tables.hasPMTOn(s.PID) {
			continue
		}
		p.streams = append(p.streams, tr)
		if !unchanged(tr, &s) {
			d.list(tr, p, s)
		}
	}
}

func (t *programmeTables) hasPMTOn(pid mpegts.PID) bool {
	return slices.ContainsFunc(t.programmes, func(p *programme) bool { return p.PMTPID == pid })
}

// list makes a track one of a programme's streams, from the PMT section that has just ended.
func (d *demux) list(tr *track, p *programme, s psi.Stream) {
	tr.programme, tr.listing = p, s
	if tr.tables != nil {
		d.mux.commit(tr.lane, tr.lane.pushed())
		tr.tables = nil
	}
	if kind := tstd.KindOf(&s); kind != tr.stream.Kind() {
		tr.setKind(kind)
	}
	tr.lane.waitFor(p.pmt.lane, p.pmt.lane.pushed())
	for _, pid := range s.ECMPIDs {
		if ecm := d.trackFor(pid); ecm != nil && !slices.Contains(ecm.unlocks, tr) {
			ecm.unlocks = append(ecm.unlocks, tr)
		}
	}
}

// unlist ends a programme's stream. The section that has just ended in a lane of tables waits for its
// packets so far, and any more wait for that section.
func (d *demux) unlist(tr *track, p *programme, tables *lane) {
	if tr.programme != p { // it is shared with another
		return
	}
	if s := d.seamOf(tr); tr.index < s.index && !s.mayBeLoss {
		d.closeFrame(tr, false)
	}
	tables.holdSection(tr.lane)
	tr.lane.waitFor(tables, tables.pushed())
	for _, pid := range tr.listing.ECMPIDs {
		if ecm := d.timeline.tracks.find(pid); ecm != nil {
			ecm.unlocks = slices.DeleteFunc(ecm.unlocks, func(other *track) bool { return other == tr })
		}
	}
	tr.programme, tr.listing = nil, psi.Stream{}
}

// holdSection keeps the section that has just ended from leaving before what another lane holds now.
func (l *lane) holdSection(on *lane) {
	if on.left < on.ready && (l.waits.Len() == 0 || l.waits.Back().from <= l.ready) {
		*l.waits.Push() = dependency{l.ready, on, on.ready}
	}
}

// keepKeyOrder keeps scrambled packets and the ECMs that carry their keys from passing each other.
func (d *demux) keepKeyOrder(tr *track, a *arrival) {
	if a.packet.PayloadUnitStart() {
		for _, locked := range tr.unlocks {
			tr.lane.waitFor(locked.lane, locked.lastScrambled)
		}
	}
	if !tr.scrambled {
		return
	}
	tr.lastScrambled = tr.lane.pushed() + 1
	for _, pid := range tr.listing.ECMPIDs {
		if ecm := d.timeline.tracks.find(pid); ecm != nil && ecm.seen && ecm.index > tr.lastECM {
			tr.lane.waitFor(ecm.lane, ecm.lane.ready)
		}
	}
	tr.lastECM = a.index
}
