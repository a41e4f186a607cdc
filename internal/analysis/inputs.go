package analysis

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/endpoint"
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/words"
	"evenflow/pacer"
	"evenflow/rtp"
)

// Read measures a capture or a transport stream, whichever r holds. If ctx
// ends first, it gives the result so far.
func Read(ctx context.Context, name string, r io.Reader, o Options) (*Result, error) {
	content, err := capture.Unpack(r)
	if err != nil {
		return nil, err
	}
	a := New(name, o)
	switch start, err := content.Peek(4); {
	case capture.Is(start):
		return a.readCapture(ctx, content)
	case len(start) == 0 && errors.Is(err, io.EOF):
		return nil, errors.New("it is empty")
	case len(start) == 0:
		return nil, err
	}
	return a.readTS(ctx, content)
}

func (a *Analyzer) readCapture(ctx context.Context, content *bufio.Reader) (*Result, error) {
	reader, err := capture.NewReader(content)
	if err != nil {
		return nil, err
	}
	err = reader.Each(ctx, capture.Consumer{Datagram: a.Add, Need: new(payloadTrimmer).trim, Text: a.sessions.read, WantText: mayDescribe})
	maps.Copy(a.result.Skipped, reader.Skipped)
	a.result.Frames = reader.Frames
	return a.finishAfter(err), nil
}

// payloadTrimmer recognises RTP that does not carry a transport stream, so that its payload need not
// be copied: only the header is measured. It holds each source's latest sequence number, indexed by
// the low byte of the SSRC.
type payloadTrimmer [256]struct {
	ssrc     uint32
	sequence uint16
}

// trim records a datagram's sequence number, and returns how many of its bytes to keep.
func (s *payloadTrimmer) trim(d *capture.Datagram) int {
	p, ok := rtp.Parse(d.Data)
	last := &s[uint8(p.SSRC)]
	follows := ok && p.SSRC == last.ssrc && p.Sequence == last.sequence+1
	last.ssrc, last.sequence = p.SSRC, p.Sequence
	// In a transport stream the sync byte is at offset 0, or at 4 after an M2TS timestamp.
	if follows && p.PayloadType != rtp.PayloadTypeTS && len(p.Payload) > 4 && p.Payload[0] != 0x47 && p.Payload[4] != 0x47 {
		return rtp.HeaderSize
	}
	return len(d.Data)
}

func (a *Analyzer) finishAfter(err error) *Result {
	if !errors.Is(err, io.EOF) {
		a.result.Unread = err
		a.result.warnf("%v; this is the report up to there", err)
	}
	return a.Finish()
}

func (a *Analyzer) readTS(ctx context.Context, content io.Reader) (*Result, error) {
	if len(a.Filter) > 0 || a.Each != nil {
		a.result.warnf("--flow and --csv are about datagrams, which a transport stream file does not have")
	}
	f := a.newFlow(TS, monitor.ByPCR)
	f.arrivals.Level = nil
	var elapsed pacer.Time
	f.arrive(0, -1, 0)
	f.monitor.Passed = func(packets int64, length time.Duration) {
		// Between two PCRs the rate is taken to be even, in steps of a millisecond or a packet.
		steps := min(packets, int64(length/time.Millisecond)+1)
		for i := range steps {
			share := packets*(i+1)/steps - packets*i/steps
			f.arrive(elapsed.Add(length*time.Duration(i+1)/time.Duration(steps)), -1, pacer.Size(share*mpegts.PacketSize))
		}
		elapsed, f.last = elapsed.Add(length), 0
	}
	buffer := make([]byte, mpegts.MaxWrite)
	var err error
	for err == nil && (f.monitor.Packets > 0 || f.framer.Garbage < cbr.SearchLimit) {
		var n int
		if n, err = content.Read(buffer); err == nil {
			err = context.Cause(ctx)
		}
		f.framer.Write(buffer[:n], false, f.putPacket)
	}
	f.finishFraming()
	if f.monitor.Packets == 0 {
		return nil, errors.New("it is neither a capture (pcap, pcapng) nor an MPEG transport stream: capture with `tcpdump -w`, or remux with `ffmpeg -f mpegts`")
	}
	return a.finishAfter(err), nil
}

// Listen measures what arrives at an address until ctx ends, by the kernel's timestamps.
func Listen(ctx context.Context, name string, address endpoint.Socket, o Options) (*Result, error) {
	address, err := socket.Resolve(ctx, address.ForInput())
	if err != nil {
		return nil, err
	}
	tap, err := probe.Listen(address)
	if err != nil {
		return nil, err
	}
	defer tap.Close()
	a, batch := New(name, o), socket.NewBatch(probe.BatchSize)
	to := address.AddrPort()
	if !to.IsValid() {
		to = netip.AddrPortFrom(netip.IPv4Unspecified(), address.Port)
	}
	// This polls more often than probe.PollInterval, because most systems allow only a small socket
	// buffer.
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for ctx.Err() == nil {
		<-poll.C
		tap.Poll(batch, func(d socket.Datagram) {
			a.result.Frames++
			if address.Accepts(d.From.Addr()) {
				a.Add(&capture.Datagram{At: d.Arrived, From: d.From, To: to, Size: len(d.Data), Data: d.Data})
			} else {
				a.result.Skipped["not from a listed source"]++
			}
		})
	}
	if n := tap.KernelDrops(); n > 0 {
		a.result.Skipped["dropped by the kernel"] = int64(n)
		a.result.warnf("this machine dropped %s, which count as lost: raise net.core.rmem_max", words.Count(n, "datagram"))
	}
	return a.Finish(), nil
}

// Empty returns why a result has no flows, or nil if it has some.
func (r *Result) Empty() error {
	switch {
	case len(r.Flows) > 0:
		return nil
	case r.Skipped[notChosen] > 0:
		return errors.New("no flow in it matches --flow: `evenflow analyze` without that lists them")
	case r.Frames == 0 && len(r.Warnings) > 0:
		return errors.New("it holds no flows: " + r.Warnings[0])
	case r.Frames == 0:
		return errors.New("it holds no packets: check the interface, the filter and the port")
	}
	return fmt.Errorf("it holds no UDP flows: of its %s, %s", words.Count(r.Frames, "frame"), r.SkippedText())
}
