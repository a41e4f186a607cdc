package pcap

import (
	"bytes"
	"net/netip"
	"sync/atomic"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/datagram"
	"evenflow/internal/timer"
	"evenflow/internal/transport"
	"evenflow/internal/transport/file"
	"evenflow/pacer"
)

// The addresses of a recording whose input is no capture.
var defaultFrom, defaultTo = netip.MustParseAddrPort("127.0.0.1:5000"), netip.MustParseAddrPort("127.0.0.1:7000")

// Header implements file.Format.
func (Format) Header() []byte { return capture.FileHeader() }

// RecordSize implements file.Format.
func (Format) RecordSize(b []byte) int { return capture.RecordSize(b) }

// NewEncoder implements file.Format. A flow that is replayed at full speed keeps its date, so that
// before and after can be compared. Anything live gets the time of day.
func (Format) NewEncoder(env transport.Env) file.Encoder {
	e := &encoder{epoch: env.Origin.Start, writer: capture.NewRecordWriter()}
	if now := pacer.Time(time.Now().UnixNano()); !env.Virtual {
		e.epoch = now - timer.Now()
	} else if env.Input.Live {
		e.epoch = now
	}
	return e
}

type encoder struct {
	epoch  pacer.Time // since 1970, of the driver's time zero
	writer *capture.RecordWriter
	tuning atomic.Pointer[transport.Tuning]
}

// Tune implements file.Encoder. A replayed flow keeps its addresses.
func (e *encoder) Tune(t transport.Tuning) {
	if !t.Origin.From.IsValid() {
		t.Origin.From, t.Origin.To = defaultFrom, defaultTo
	}
	e.tuning.Store(&t)
}

// Encode implements file.Encoder. A transport stream is recorded in RTP if it came in RTP.
func (e *encoder) Encode(to *bytes.Buffer, d *datagram.Datagram) error {
	t := e.tuning.Load()
	return e.writer.Write(to, &capture.Datagram{At: e.epoch + d.Left, From: t.Origin.From, To: t.Origin.To, Data: d.Bytes(t.InRTP)})
}
