package settings

import (
	"errors"
	"fmt"

	"evenflow/internal/capture"
	"evenflow/internal/endpoint"
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/shape"
	"evenflow/internal/stats"
	"evenflow/pacer"
	"evenflow/rtp"
)

func (k *checker) checkRate() {
	c := &k.Config
	if k.bitrate = pacer.Bitrate(c.Rate); c.Rate == SourceRate {
		k.bitrate = cbr.SourceRateGuess
	}
	if k.bitrate < MinRate || k.bitrate > MaxRate {
		k.faultf("rate", "%v is out of range: choose from %v to %v bits a second", c.Rate, MinRate, MaxRate)
		k.bitrate = 0
		return
	}
	if capacity := c.Buffer.At(k.bitrate.Rate()); capacity < MinBuffer {
		k.faultf("buffer", "%v holds %d bytes at %v, too little for a packet: give it at least %dB, or leave it at 1s", c.Buffer, capacity, c.Rate, MinBuffer)
	}
	k.checkDepth("buffer", c.Buffer)
	k.checkDepth("burst", c.Burst)
}

func (k *checker) checkDepth(key string, d pacer.Depth) {
	rate := k.bitrate.Rate()
	if size := d.At(rate); size < 0 || size > MaxBuffer || rate.TimeFor(size) > MaxBufferTime {
		k.faultf(key, "%v is too large at %v: the most is 2GB, and an hour at the rate", d, k.Config.Rate)
	}
}

// isByteStream reports whether the input is known, and not only guessed, to have no datagrams.
func (k *checker) isByteStream() bool { return k.Input.ByteStream && !k.Input.Unopened }

func (k *checker) checkInputOptions() {
	c, in := &k.Config, &k.Input
	cannotPlay := k.Source != nil && !in.Stored
	_, err := capture.ParseFilter(c.Flow)
	if err == nil && c.Flow != "" && (cannotPlay || k.isByteStream()) {
		err = errors.New("it chooses among the flows of a capture file: leave it out")
	}
	k.fault("flow", err)
	switch {
	case c.Loop && cannotPlay && !in.Restarts:
		k.faultf("loop", "only a file or a command can be repeated, and the input is %q: leave it out", in.Name)
	case c.Loop && k.Virtual():
		k.faultf("loop", "repeating a file into a file at full speed would fill the disk: leave it out")
	}
	if c.Codec != "" && in.Described {
		k.faultf("codec", "this input names its own codecs: leave it out")
	}
}

func (k *checker) checkWebRTC() {
	c := &k.Config
	if c.MaxViewers < 1 || c.MaxViewers > MostViewers {
		k.faultf("max_viewers", "%d is out of range: choose from 1 to %d", c.MaxViewers, MostViewers)
	}
	if (c.TLSCert == "") != (c.TLSKey == "") {
		k.faultf("tls_key", "a certificate and its key go together: give both")
	}
	if k.hasViewers() && c.Rate == SourceRate {
		k.faultf("rate", "each viewer's bucket needs a rate of its own: give one in bits a second")
	}
}

// settleMode settles the mode where only one makes sense.
func (k *checker) settleMode() {
	c, in := &k.Config, &k.Input
	byteStream := k.isByteStream()
	// A codec, or a description that names one, says that it is RTP of another kind.
	otherRTP := in.Described && in.NotTS != "" || c.Codec != "" && !byteStream
	tsOnly := k.anyOutput(func(e endpoint.Endpoint) bool { return e.TSOnly })
	takesPlain := k.anyOutput(func(e endpoint.Endpoint) bool { return !e.TSOnly })
	needsTS := c.Mode == stats.TS || c.Rate == SourceRate || tsOnly
	padsStream := c.Fill && !k.hasViewers() // viewers are padded whatever the stream is

	switch k.mode = c.Mode; {
	case otherRTP && needsTS:
		k.faultf("input", "%q is RTP and no transport stream: send it to rtp://, whep:// or a .pcap file, at a rate in bits a second", in.Name)
	case byteStream && c.Mode == stats.Packets:
		k.faultf("mode", "a file or pipe has no datagrams to keep as they are: leave out the mode, or use rate 'source' to keep every packet in its place")
	case padsStream && (byteStream || c.Mode == stats.TS || c.Rate == SourceRate):
		k.faultf("fill", "%q: %w", in.Name, shape.ErrPaddingOnTS)
	case byteStream:
		k.mode = stats.TS
	case c.Mode != stats.Auto:
	case otherRTP || padsStream:
		k.mode = stats.Packets
	case c.Rate == SourceRate, tsOnly && (!takesPlain || c.OnIdle == KeepCarrier): // a file must not keep other RTP from the network
		k.mode = stats.TS
	case in.CutShort:
		k.mode = stats.Packets
	}
	if (k.mode == stats.TS || k.mode == stats.Auto && tsOnly) && in.NotTS != "" && !otherRTP {
		k.faults = append(k.faults, in.InputError(fmt.Errorf("%s is no transport stream: leave out the mode, and send it to the network or a .pcap file", in.NotTS)))
	}
}

// checkMode checks the settings that depend on the mode.
func (k *checker) checkMode() {
	c := &k.Config
	if c.Rate == SourceRate && k.mode == stats.Packets {
		k.faultf("rate", "'source' reads the rate from a transport stream's PCRs, which packets mode does not look at: leave out the mode, or give a rate")
	}

	if k.mode == stats.TS && k.bitrate > 0 && k.bitrate < cbr.MinRate {
		k.faultf("rate", "%v leaves no room beside a transport stream's PCRs: choose at least %v", c.Rate, cbr.MinRate)
	}
	if c.Latency < MinLatency || c.Latency > MaxLatency {
		k.faultf("latency", "%v is out of range: choose from %v to %v", c.Latency, MinLatency, MaxLatency)
	} else if k.bitrate > 0 && k.mode != stats.Packets && k.bitrate.Rate().SizeIn(c.Latency) > MaxBuffer/2 {
		k.faultf("latency", "%v is over 1GB at %v: choose less", c.Latency, c.Rate)
	}
	if c.MaxLatency != 0 && c.Latency <= MaxLatency && (c.MaxLatency < c.Latency || c.MaxLatency > LongestMaxLatency) {
		k.faultf("max_latency", "%v is out of range: choose from the latency, %v, to %v", c.MaxLatency, c.Latency, LongestMaxLatency)
	}
	if k.mode == stats.TS && c.Burst != (pacer.Depth{}) {
		k.notef("ignoring burst, as a transport stream is sent at a constant rate")
	}
	if k.mode == stats.Packets && c.OnIdle == KeepCarrier && !c.Fill {
		k.notef("ignoring on-idle, as there is no filler to send without fill")
	}
}

func (k *checker) checkPacketSize() {
	for _, o := range k.Outputs {
		switch packets := o.PacketSize / mpegts.PacketSize; {
		case o.PacketSize == 0:
		case k.mode == stats.Packets:
			k.notef("%q: ignoring pkt_size, as datagrams keep their size in packets mode", o.Name)
		case packets == 0:
			k.faultf("outputs", "%q: pkt_size is under one transport packet: choose a multiple of 188, such as 1316", o.Name)
		case k.perDatagram != 0 && k.perDatagram != packets:
			k.faultf("outputs", "%q: a stream's outputs all get the same datagrams: give them one pkt_size", o.Name)
		default:
			k.perDatagram = packets
			if size := packets*mpegts.PacketSize + rtp.HeaderSize; o.RTP && size > o.PacketSize {
				k.notef("%q: its datagrams have %d bytes, as pkt_size does not count the RTP header here, unlike in ffmpeg", o.Name, size)
			}
		}
	}
	if k.perDatagram == 0 {
		k.perDatagram = 7 // the most that fit in an Ethernet frame
	}
	if k.mode == stats.TS && k.bitrate >= cbr.MinRate && k.bitrate.Rate().TimeFor(pacer.Size(k.perDatagram*mpegts.PacketSize)) > monitor.PCRLimit {
		k.notef("at this rate its datagrams are over %v apart, which is a PCR_repetition_error: raise the rate, or give the outputs a smaller pkt_size", monitor.PCRLimit)
	}
}

func (k *checker) checkSDPOut() {
	switch {
	case k.Config.SDPOut == "":
	case !k.anyOutput(func(e endpoint.Endpoint) bool { return e.RTP }):
		k.faultf("sdp_out", "it describes an rtp:// output, and there is none: add one, or leave it out")
	case k.Source != nil && !k.Input.Described:
		k.faultf("sdp_out", "it needs an SDP file or whip:// as the input: use the encoder's SDP file or, for a transport stream, give the player the rtp:// address itself")
	}
}
