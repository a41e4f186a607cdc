package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"evenflow/internal/analysis"
)

// CSV writes a row for each packet. It is safe for concurrent use.
type CSV struct {
	mu  sync.Mutex
	out *csv.Writer
}

// NewCSV writes the header.
func NewCSV(w io.Writer) *CSV {
	c := &CSV{out: csv.NewWriter(w)}
	_ = c.out.Write(strings.Fields("input time src dst kind bytes gap_ms ssrc sequence timestamp payload_type marker")) // Flush reports errors
	return c
}

// Write writes one packet.
func (c *CSV) Write(r *analysis.Row) {
	fields := [12]string{
		asText(r.Input), fmt.Sprintf("%d.%09d", r.At/1e9, r.At%1e9), r.From.String(), r.To.String(), string(r.Kind), strconv.Itoa(r.Size),
	}
	if r.Gap >= 0 {
		fields[6] = strconv.FormatFloat(float64(r.Gap)/1e6, 'f', 6, 64)
	}
	if p := r.RTP; p != nil {
		marker := uint32(0)
		if p.Marker {
			marker = 1
		}
		for i, n := range []uint32{p.SSRC, uint32(p.Sequence), p.Timestamp, uint32(p.PayloadType), marker} {
			fields[7+i] = strconv.FormatUint(uint64(n), 10)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.out.Write(fields[:])
}

// asText keeps a spreadsheet from taking a name for a formula.
func asText(name string) string {
	if strings.IndexAny(name, "=+-@\t\r") == 0 {
		return "'" + name
	}
	return name
}

// Flush finishes the output, and returns the first error in writing it.
func (c *CSV) Flush() error {
	c.out.Flush()
	return c.out.Error()
}
