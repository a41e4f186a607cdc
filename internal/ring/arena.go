package ring

// MaxString is the longest byte string that an Arena stores. With its header, a block is 128 KiB.
const MaxString = 128<<10 - 16

// Arena is a queue of byte strings, each stored in one piece. The caller remembers their lengths.
// The zero value is empty.
type Arena struct {
	oldest, newest, spare *arenaBlock
	head                  int // where the oldest string starts in its block
	size                  int
}

type arenaBlock struct {
	next  *arenaBlock
	used  int
	bytes [MaxString]byte
}

// Size returns the total length of the strings held.
func (a *Arena) Size() int { return a.size }

// Store adds a copy of b, and returns the copy. That is valid until it is released.
func (a *Arena) Store(b []byte) []byte {
	if a.newest == nil || a.newest.used+len(b) > MaxString {
		a.addBlock()
	}
	stored := a.newest.bytes[a.newest.used:][:len(b)]
	a.newest.used += copy(stored, b)
	a.size += len(b)
	return stored
}

func (a *Arena) addBlock() {
	if a.spare == nil {
		a.spare = new(arenaBlock)
	}
	block := a.spare
	a.spare, block.next, block.used = block.next, nil, 0
	if a.newest == nil {
		a.oldest = block
	} else {
		a.newest.next = block
	}
	a.newest = block
}

// Front returns the oldest string, which has the given length.
func (a *Arena) Front(length int) []byte { return a.oldest.bytes[a.head:][:length] }

// Release removes the oldest string, which has the given length.
func (a *Arena) Release(length int) {
	a.head += length
	a.size -= length
	if block := a.oldest; a.head == block.used {
		if a.head, block.used = 0, 0; block.next != nil {
			a.oldest, block.next, a.spare = block.next, a.spare, block
		}
	}
}
