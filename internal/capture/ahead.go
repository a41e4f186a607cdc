package capture

import (
	"context"
	"io"
	"time"
)

const (
	batchBytes     = 128 << 10
	batchDatagrams = 1024
	batchesAhead   = 4
)

// batch holds datagrams and a copy of their data. An entry with no address is a TCP payload.
type batch struct {
	datagrams []Datagram
	data      []byte
}

func (b *batch) add(d *Datagram) {
	start := len(b.data)
	b.data, b.datagrams = append(b.data, d.Data...), append(b.datagrams, *d)
	b.datagrams[len(b.datagrams)-1].Data = b.data[start:len(b.data):len(b.data)]
}

// Consumer takes a capture's content from [Reader.Each].
type Consumer struct {
	// Datagram is given each datagram, and Text each TCP payload that WantText chose.
	Datagram func(*Datagram)
	Text     func([]byte)

	// Need and WantText are called on the read-ahead goroutine. Need returns how many bytes of a
	// datagram's data to keep, because copying all of it costs more than decoding it.
	Need     func(*Datagram) int
	WantText func([]byte) bool
}

// Each passes the whole capture to c, and returns the error that ended it: that of [Reader.Next],
// which is io.EOF at a clean end, or the cause of ctx ending. Reading and decoding run ahead on
// another goroutine.
func (r *Reader) Each(ctx context.Context, c Consumer) (err error) {
	full, spare := make(chan *batch, batchesAhead), make(chan *batch, batchesAhead)
	for range batchesAhead {
		spare <- &batch{data: make([]byte, 0, batchBytes+largestDatagram)}
	}
	go func() {
		defer close(full)
		var b *batch
		r.text = func(payload []byte) {
			if c.WantText(payload) && len(b.data) < batchBytes {
				b.add(&Datagram{Data: payload})
			}
		}
		for err == nil {
			b = <-spare
			b.datagrams, b.data, err = b.datagrams[:0], b.data[:0], context.Cause(ctx)
			for err == nil && len(b.data) < batchBytes && len(b.datagrams) < batchDatagrams {
				var d *Datagram
				if d, err = r.Next(); err == nil {
					d.Data = d.Data[:c.Need(d)]
					b.add(d)
				}
			}
			full <- b
		}
	}()
	for b := range full {
		for i := range b.datagrams {
			if d := &b.datagrams[i]; d.From.IsValid() {
				c.Datagram(d)
			} else {
				c.Text(d.Data)
			}
		}
		spare <- b
	}
	return err
}

// Interruptible returns a reader of a pipe that ends soon after ctx does, even if the pipe is idle.
func Interruptible(ctx context.Context, pipe io.Reader) io.Reader {
	const gracePeriod = 200 * time.Millisecond // the writer may have had the same signal, and still be flushing
	r, w := io.Pipe()
	go func() {
		_, err := io.Copy(w, pipe)
		w.CloseWithError(err)
	}()
	context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, func() { w.CloseWithError(context.Cause(ctx)) }) })
	return r
}
