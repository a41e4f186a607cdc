// Package analysis finds the flows in a capture, a transport stream file or a
// live input, and measures each in one pass and bounded memory.
package analysis

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/monitor"
	"evenflow/pacer"
	"evenflow/rtp"
)

// The limits that bound memory.
const (
	// MaxFlows is how many flows are measured.
	MaxFlows = 2000
	// MaxTransportStreams is how many of those flows have their transport stream content analysed.
	MaxTransportStreams = 256

	// keptPackets is how many packets all flows together may keep, to measure their most recent
	// second.
	keptPackets = 1 << 19
	// A pair of addresses holds packets back until it is clear which flow they belong to: up to
	// maxPending, or fewPending if the oldest cannot be RTP. Once all pairs together hold more than
	// pendingBudget, a pair may hold only a quarter of fewPending.
	maxPending    = 256
	fewPending    = 16
	pendingBudget = 1 << 16
	// Pairs with no flow yet are kept in two generations of up to generationSize. A pair is forgotten
	// after two generations without a packet.
	generationSize = 8192
)

// Options say what to measure.
type Options struct {
	Filter capture.Filter
	// Rate, if set, is what flows should run at.
	Rate pacer.Bitrate
	// ClockRate, if set, is that of every dynamic payload type.
	ClockRate int
	// AsOne measures all that is chosen as one flow of plain UDP.
	AsOne bool
	// LongestSilence, if set, is the length that any longer gap is shortened to.
	LongestSilence time.Duration
	// Plots records a [Series] for each flow, for plotting.
	Plots bool
	// Each, if set, is called with each packet once its flow is known.
	Each func(*Row)
}

// Analyzer sorts datagrams into flows.
type Analyzer struct {
	Options
	result     Result
	sessions   sessions
	flows      []*flow
	transports int

	settled    map[addresses]*pair // pairs that have a flow
	young, old map[addresses]*pair // the two generations of pairs that have none yet
	latest     *pair
	pending    int
	kept       int
}

type addresses struct{ from, to netip.AddrPort }

// pair is the traffic from one address to another.
type pair struct {
	addresses
	sources       map[uint32]*flow // RTP, by SSRC
	other         *flow            // everything that is not RTP
	pending       []packet
	sniffed       int // how many packets have gone through classify
	nameService   bool
	lastSingleTS  []byte // the last datagram that was a single TS packet
	protocolVotes int    // of its first packets, those with a recognised protocol minus those without
	protocol      string
}

// packet is what is kept of a datagram until its flow is known.
type packet struct {
	at        pacer.Time
	size      int32
	timestamp uint32
	ssrc      uint32
	sequence  uint16
	kind      uint8 // payload type
	marker    bool
	mayBeRTP  bool
	cut       bool
}

// New returns an analyzer for the named input.
func New(name string, o Options) *Analyzer {
	return &Analyzer{
		Options: o, result: Result{Name: name, Skipped: map[string]int64{}, Warnings: []string{}}, kept: keptPackets,
		settled: map[addresses]*pair{}, young: map[addresses]*pair{}, latest: &pair{},
	}
}

// Add takes the next datagram.
func (a *Analyzer) Add(d *capture.Datagram) {
	header, mayBeRTP := rtp.ParseHeader(d.Data)
	if !mayBeRTP {
		a.sessions.read(d.Data)
	}
	if !a.Filter.Chooses(d) {
		a.result.Skipped[notChosen]++
		return
	}
	key := addresses{d.From, d.To}
	if a.AsOne && len(a.flows) > 0 {
		key = a.flows[0].pair.addresses
	}
	c := a.findOrAddPair(key)
	if a.AsOne && c.other == nil {
		c.other = a.open(c, UDP, 0)
	}
	p := packet{
		at: d.At, size: int32(d.Size), cut: d.Cut, mayBeRTP: mayBeRTP && !c.nameService,
		timestamp: header.Timestamp, ssrc: header.SSRC, sequence: header.Sequence, kind: header.PayloadType, marker: header.Marker,
	}
	if f := c.sources[p.ssrc]; p.mayBeRTP && f != nil {
		a.observe(f, &p, d.Data)
	} else if c.other != nil && (c.other.kind == TS || a.AsOne) {
		a.observe(c.other, &p, d.Data)
	} else {
		a.classify(c, &p, d)
	}
}

// isNameService reports whether either port is that of DNS, NetBIOS, mDNS or LLMNR, whose headers
// often look like RTP.
func isNameService(a addresses) bool {
	ports := []uint16{53, 137, 5353, 5355}
	return slices.Contains(ports, a.from.Port()) || slices.Contains(ports, a.to.Port())
}

func (a *Analyzer) findOrAddPair(key addresses) *pair {
	if a.latest.addresses == key && a.latest.sources != nil {
		return a.latest
	}
	c := a.settled[key]
	if c == nil {
		if c = a.young[key]; c == nil {
			if c = a.old[key]; c == nil {
				c = &pair{addresses: key, nameService: isNameService(key)}
			}
			delete(a.old, key)
			if len(a.young) == generationSize {
				a.forgetOld()
			}
			a.young[key] = c
		}
	}
	a.latest = c
	return c
}

func (a *Analyzer) forgetOld() {
	for _, c := range a.old {
		a.pending -= len(c.pending)
		a.result.Skipped[tooManyFlows] += int64(len(c.pending))
	}
	a.old, a.young = a.young, make(map[addresses]*pair, generationSize)
}

// classify finds the flow of a packet that belongs to none yet, or holds the packet back.
func (a *Analyzer) classify(c *pair, p *packet, d *capture.Datagram) {
	const sniffCount = 64
	carriage := mpegts.None
	c.sniffed++
	if c.sniffed <= sniffCount || p.mayBeRTP && p.kind == rtp.PayloadTypeTS {
		carriage = c.detectCarriage(d)
	}
	if c.sniffed <= sniffCount && !p.mayBeRTP {
		if protocol := protocolOf(c.addresses, d.Data); protocol != "" {
			c.protocol = protocol
			c.protocolVotes++
		} else {
			c.protocolVotes--
		}
	}
	switch {
	case carriage == mpegts.Bare && c.other == nil:
		c.other = a.open(c, TS, 0)
		a.release(c, c.other, func(*packet) bool { return true })
		a.observe(c.other, p, d.Data)
	case carriage == mpegts.InRTP && p.mayBeRTP:
		a.observe(a.openSource(c, TSInRTP, p.ssrc), p, d.Data)
	case p.mayBeRTP && c.sequentialSteps(p) >= 2 && (d.Cut || !rtp.IsKeepAlive(d.Data) || len(c.pending) >= maxPending):
		a.observe(a.openSource(c, RTP, p.ssrc), p, d.Data)
	default:
		c.pending = append(c.pending, *p)
		a.pending++
		for len(c.pending) > 0 && (len(c.pending) > maxPending || a.pending > pendingBudget && len(c.pending) > fewPending/4 ||
			!c.pending[0].mayBeRTP && (c.other != nil || len(c.pending) > fewPending)) {
			a.releaseOldest(c)
		}
	}
}

// sequentialSteps counts how often the sequence number rises by exactly one, over p and the pending
// packets with its SSRC. The version field alone is a poor test for RTP.
func (c *pair) sequentialSteps(p *packet) (steps int) {
	last := p.sequence
	for i := len(c.pending) - 1; i >= 0; i-- {
		if earlier := &c.pending[i]; earlier.mayBeRTP && earlier.ssrc == p.ssrc {
			if earlier.sequence+1 == last {
				steps++
			}
			last = earlier.sequence
		}
	}
	return steps
}

func (c *pair) detectCarriage(d *capture.Datagram) mpegts.Carriage {
	header, isRTP := rtp.ParseHeader(d.Data)
	switch {
	case d.Size == mpegts.PacketSize && len(d.Data) == d.Size && d.Data[0] == 0x47:
		// One packet is too little to go by, so join it to the last.
		joined := slices.Concat(c.lastSingleTS, d.Data)
		c.lastSingleTS = joined[len(c.lastSingleTS):]
		return mpegts.Recognise(joined)
	case !d.Cut:
		return mpegts.Recognise(d.Data)
	case isRTP && header.PayloadType == rtp.PayloadTypeTS && (d.Size-rtp.HeaderSize)%mpegts.PacketSize == 0:
		return mpegts.InRTP
	case bytes.HasPrefix(d.Data, []byte{0x47}) && d.Size%mpegts.PacketSize == 0:
		return mpegts.Bare
	}
	return mpegts.None
}

func protocolOf(a addresses, data []byte) string {
	switch {
	case isNameService(a):
		return "dns"
	case len(data) >= 8 && data[0] < 4 && string(data[4:8]) == "\x21\x12\xa4\x42":
		return "stun"
	case rtp.IsRTCP(data):
		return "rtcp"
	case bytes.Contains(data[:min(len(data), 128)], []byte("SIP/2.0")):
		return "sip"
	}
	return ""
}

func (a *Analyzer) openSource(c *pair, kind Kind, ssrc uint32) *flow {
	f := a.open(c, kind, ssrc)
	if f != nil {
		c.sources[ssrc] = f
	}
	a.release(c, f, func(p *packet) bool { return p.mayBeRTP && p.ssrc == ssrc })
	return f
}

// release passes a flow the pending packets that belong to it.
func (a *Analyzer) release(c *pair, f *flow, belongs func(*packet) bool) {
	c.pending = slices.DeleteFunc(c.pending, func(p packet) bool {
		if belongs(&p) {
			a.pending--
			a.observe(f, &p, nil)
		}
		return belongs(&p)
	})
}

// releaseOldest stops waiting to classify the oldest pending packet, and counts it in the pair's
// non-RTP flow.
func (a *Analyzer) releaseOldest(c *pair) {
	if c.other == nil {
		c.other = a.open(c, UDP, 0)
	}
	a.observe(c.other, &c.pending[0], nil)
	c.pending = c.pending[1:]
	a.pending--
}

const (
	tooManyFlows = "in flows beyond the limit"
	notChosen    = "not chosen by --flow"
)

// open starts a flow, or returns nil if there are too many. Plain UDP flows are refused from half of
// MaxFlows on, to leave room for media.
func (a *Analyzer) open(c *pair, kind Kind, ssrc uint32) *flow {
	if len(a.flows) >= MaxFlows || kind == UDP && len(a.flows) >= MaxFlows/2 {
		return nil
	}
	if c.sources == nil {
		c.sources, a.settled[c.addresses] = map[uint32]*flow{}, c
		delete(a.young, c.addresses)
		delete(a.old, c.addresses)
	}
	f := a.newFlow(kind, monitor.ByArrival)
	f.pair, f.ssrc = c, ssrc
	return f
}

func (a *Analyzer) observe(f *flow, p *packet, data []byte) {
	if f == nil {
		a.result.Skipped[tooManyFlows]++
		return
	}
	f.observe(a, p, data)
}
