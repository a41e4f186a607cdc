package ring

// Arena stores byte strings, each in one piece, that are released in the order
// they were stored.
type Arena struct {
	bytes      []byte
	head, tail int  // the oldest stored byte, and the place after the newest
	wrapped    bool // the newest bytes lie below the oldest
	count      int
}

// Span is the place of a byte string in an Arena.
type Span struct{ start, length uint32 }

// NewArena returns an arena for strings of up to largest bytes each. There is always room while they
// total at most capacity, and an empty arena has room for one even if it is longer than capacity.
func NewArena(capacity, largest int) Arena {
	// A string that does not fit at the end leaves that end unused.
	return Arena{bytes: make([]byte, max(capacity+min(capacity, largest), largest))}
}

// Size returns how many bytes the arena has.
func (a *Arena) Size() int { return len(a.bytes) }

// Store copies b into the arena, and reports whether there was room.
func (a *Arena) Store(b []byte) (Span, bool) {
	switch {
	case a.wrapped:
		if a.tail+len(b) > a.head {
			return Span{}, false
		}
	case a.tail+len(b) > len(a.bytes):
		if len(b) > a.head {
			return Span{}, false
		}
		a.tail, a.wrapped = 0, true
	}
	span := Span{uint32(a.tail), uint32(len(b))}
	a.tail += copy(a.bytes[a.tail:], b)
	a.count++
	return span, true
}

// Bytes returns a stored string. It is valid until the span is released.
func (a *Arena) Bytes(s Span) []byte { return a.bytes[s.start : s.start+s.length] }

// Release frees the oldest span.
func (a *Arena) Release(s Span) {
	if int(s.start) < a.head {
		a.wrapped = false
	}
	a.head = int(s.start + s.length)
	a.count--
	if a.count == 0 {
		a.head, a.tail, a.wrapped = 0, 0, false
	}
}
