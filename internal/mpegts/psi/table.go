package psi

import (
	"bytes"
	"slices"
)

// mostSections is how many of a table's sections are kept. One holds a whole PMT, or a PAT of 253 programmes.
const mostSections = 16

// Table is the latest version of one table, as far as its sections have come. The zero value is empty.
type Table struct {
	// Sections are by number, and nil where one has not come.
	Sections []Section

	version uint8
	shift   uint8 // what Renumber adds to the versions that come
}

// Update keeps a copy of a current section, and reports whether the table's content has changed by it.
func (t *Table) Update(s Section) (changed bool) {
	if !s.Current() || s.Number() > min(s.lastNumber(), mostSections-1) {
		return false
	}
	count, held := min(s.lastNumber()+1, mostSections), t.held(s)
	if bytes.Equal(s, held) {
		return false
	}
	changed = held == nil || !held.sameContent(s)
	if s.Version() != t.version || len(t.Sections) != count {
		t.Sections, t.version = make([]Section, count), s.Version()
	}
	t.Sections[s.Number()] = slices.Clone(s)
	return changed
}

func (t *Table) held(s Section) Section {
	if s.Number() >= len(t.Sections) {
		return nil
	}
	return t.Sections[s.Number()]
}

// Renumber gives a section that is about to go to Update the version that a receiver needs. A receiver reads
// a table again only if its version has changed, and a new source knows nothing of the version that the
// last one used. Renumber reports whether it has changed the section.
func (t *Table) Renumber(s Section) bool {
	if held := t.held(s); s.Current() && held != nil && (s.Version()+t.shift)%32 == t.version && !held.sameContent(s) {
		t.shift = (t.shift + 1) % 32
	}
	if t.shift != 0 {
		s.SetVersion(s.Version() + t.shift)
	}
	return t.shift != 0
}

// Whole reports whether every section has come.
func (t *Table) Whole() bool {
	return len(t.Sections) > 0 && !slices.ContainsFunc(t.Sections, func(s Section) bool { return s == nil })
}
