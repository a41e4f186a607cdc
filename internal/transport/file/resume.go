package file

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// lookBack is how much of a file's end is searched for its last record. It holds three of the largest.
const lookBack = 256 << 10

var errForeign = errors.New("it exists, and is not a recording that evenflow can add to: move it away, or choose another name")

// wholeLength returns how much of a recording is whole records. It reads only the start and the end,
// as the file may be huge. What may follow those records is a torn one, and the zeros that a power cut can leave.
func wholeLength(file io.ReaderAt, size int64, format Format) (int64, error) {
	used, err := lengthWithoutZeros(file, size)
	if err != nil || used == 0 {
		return 0, err
	}
	header := format.Header()
	start, err := read(file, 0, min(used, int64(len(header))+4096))
	switch {
	case err != nil:
		return 0, err
	case len(start) < len(header) && bytes.HasPrefix(header, start):
		return 0, nil
	case !bytes.HasPrefix(start, header):
		return 0, errForeign
	}
	if _, ok := findRecords(start, len(header), true, format); !ok {
		return 0, errForeign
	}
	from := max(used-lookBack, int64(len(header)))
	end, err := read(file, from, min(size, used+lookBack))
	if err != nil {
		return 0, err
	}
	last, ok := findRecords(end[:used-from], 0, from == int64(len(header)), format)
	if !ok {
		return 0, errForeign
	}
	if size := format.RecordSize(end[last:]); last+size <= len(end) { // it may end in zeros of its own
		last += size
	}
	return from + int64(last), nil
}

// findRecords looks for the first place from which records lead to the end of b, and returns where the last of
// them starts. Few are too little to go by, unless isStart says that a record should start at from, and one does.
func findRecords(b []byte, from int, isStart bool, format Format) (last int, ok bool) {
	for first := from; first < len(b); first++ {
		if last, ok = lastRecord(b, first, format); ok && (isStart && first == from || last-first > (len(b)-from)/8) {
			return last, true
		}
	}
	return 0, false
}

// lastRecord steps from record to record, and returns where the last one in b starts.
// It reports false if it meets something else.
func lastRecord(b []byte, at int, format Format) (last int, ok bool) {
	for last = at; at < len(b); {
		size := format.RecordSize(b[at:])
		if size == 0 {
			return 0, false
		}
		last, at = at, at+size
	}
	return last, true
}

func lengthWithoutZeros(file io.ReaderAt, size int64) (int64, error) {
	for size > 0 {
		from := max(size-lookBack, 0)
		block, err := read(file, from, size)
		if used := len(bytes.TrimRight(block, "\x00")); used > 0 || err != nil {
			return from + int64(used), err
		}
		size = from
	}
	return 0, nil
}

func read(file io.ReaderAt, from, to int64) ([]byte, error) {
	b := make([]byte, max(to-from, 0))
	if _, err := file.ReadAt(b, from); err != nil && len(b) > 0 {
		return nil, fmt.Errorf("cannot read what it holds: %w", cmp.Or(errors.Unwrap(err), err))
	}
	return b, nil
}
