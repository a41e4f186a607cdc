package monitor

import (
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/psi"
	"evenflow/internal/mpegts/tstd"
)

// tables is what the PAT and the PMTs say, and what must therefore recur.
type tables struct {
	pat        psi.Table
	programmes []*programme
	hasCAT     bool

	patSeen, scrambled, catSeen repetition
	watched                     []*repetition
}

type programme struct {
	psi.Programme
	psi.ProgrammeMap
	table psi.Table
	seen  repetition
}

func (m *Monitor) forgetTables() {
	for _, r := range m.watched {
		r.watched = false
	}
	m.tables = tables{
		patSeen: repetition{track: m.track(psi.PATPID), limit: tableLimit, late: patLate, never: patNever},
		catSeen: repetition{track: m.track(psi.CATPID), limit: catLimit, late: catMissing, never: catMissing, while: &m.scrambled},
	}
	for _, tr := range m.tracks {
		tr.lose()
	}
	m.followTables()
}

// putTables takes a packet of a PID that carries tables.
func (m *Monitor) putTables(tr *track, p *mpegts.Packet) {
	switch {
	case !p.Scrambled():
	case tr.pid == psi.PATPID:
		m.fail(patScrambled, tr)
	case tr.isPMT:
		m.fail(pmtScrambled, tr)
	}
	a, changed := tr.sections, false
	a.Put(p, func(s psi.Section) bool {
		changed = m.readSection(tr, s) || changed
		return false
	})
	for ; a.Corrupt > 0; a.Corrupt-- {
		m.fail(wrongCRC, tr)
	}
	if changed {
		m.followTables()
	}
}

// readSection reports whether a section changes what the stream should hold.
func (m *Monitor) readSection(tr *track, s psi.Section) (changed bool) {
	switch id := s.TableID(); {
	case tr.pid == psi.PATPID && id != psi.PAT:
		m.fail(patWrongTable, tr)
	case tr.pid == psi.CATPID && id != psi.CAT:
		m.fail(catWrongTable, tr)
	case tr.pid == psi.CATPID:
		changed, m.hasCAT = !m.hasCAT, true
	case tr.pid == psi.PATPID:
		m.saw(&m.patSeen)
		if changed = m.pat.Update(s) && m.pat.Whole(); changed {
			m.followPAT()
		}
	case id == psi.PMT:
		p := m.find(psi.Programme{Number: s.Extension(), PMTPID: tr.pid})
		if p == nil {
			return false
		}
		m.saw(&p.seen)
		if changed = p.table.Update(s); changed {
			p.ProgrammeMap = s.ProgrammeMap()
		}
	}
	return changed
}

func (t *tables) find(wanted psi.Programme) *programme {
	if i := slices.IndexFunc(t.programmes, func(p *programme) bool { return p.Programme == wanted }); i >= 0 {
		return t.programmes[i]
	}
	return nil
}

func (m *Monitor) followPAT() {
	var listed []*programme
	for _, entry := range m.pat.Programmes() {
		p := m.find(entry)
		if p == nil {
			p = &programme{Programme: entry, ProgrammeMap: psi.ProgrammeMap{PCRPID: mpegts.NullPID}}
			p.seen = repetition{track: m.track(entry.PMTPID), limit: tableLimit, late: pmtLate, never: pmtNever}
		}
		if p.seen.track != nil {
			listed = append(listed, p)
		}
	}
	m.programmes = listed
}

// putScrambled notes a packet that needs a CAT.
func (m *Monitor) putScrambled() {
	if !m.hasCAT {
		m.watch(&m.scrambled, false)
		m.watch(&m.catSeen, false)
		m.saw(&m.scrambled)
	}
}

// followTables gives each PID its role, and watches all that the tables list and nothing else.
func (m *Monitor) followTables() {
	was := map[*repetition]bool{}
	for _, r := range m.watched {
		was[r], r.watched = true, false
	}
	m.watched, m.Programmes = m.watched[:0], nil
	watch := func(r *repetition) { m.watch(r, was[r]) }
	watch(&m.patSeen)
	if was[&m.catSeen] && !m.hasCAT {
		watch(&m.scrambled)
		watch(&m.catSeen)
	}
	for _, tr := range m.tracks {
		if tr.isPMT && tr.pid >= psi.FirstFreePID && !slices.ContainsFunc(m.programmes, func(p *programme) bool { return p.PMTPID == tr.pid }) {
			tr.isPMT, tr.sections = false, nil
		}
		tr.isListed, tr.pcrTrack = false, nil
	}
	for _, p := range m.programmes {
		pmt, pcr := p.seen.track, m.track(p.PCRPID)
		if pmt.sections == nil {
			pmt.sections = new(psi.Assembler)
		}
		pmt.isPMT, pmt.codec, pmt.programme = true, "PMT", p.Number
		if watch(&p.seen); pcr != nil {
			watch(&pcr.pcrs)
			if pcr.codec == "" {
				pcr.codec, pcr.programme = "PCR", p.Number
			}
		}
		for i := range p.Streams {
			if tr := m.list(p, &p.Streams[i]); tr != nil && tr.checker.Kind().IsMedia() {
				watch(&tr.present)
				watch(&tr.stamps)
			}
		}
		m.Programmes = append(m.Programmes, describe(p))
	}
}

// list makes a PID one of a programme's streams, and returns its track, or nil if it cannot be one.
func (m *Monitor) list(p *programme, s *psi.Stream) *track {
	tr := m.track(s.PID)
	if tr == nil || tr.isPMT || s.PID < psi.NITPID {
		return nil
	}
	tr.sections, tr.isListed, tr.pcrTrack, tr.codec, tr.programme = nil, true, m.track(p.PCRPID), codecOf(s), p.Number
	if kind := tstd.KindOf(s); kind != tr.checker.Kind() {
		tr.checker.Reset(kind)
	}
	return tr
}
