package ingress

import "evenflow/internal/mpegts"

// sniffer recognises a transport stream, even in datagrams too small to show it alone.
type sniffer struct {
	recent [8 * mpegts.PacketSize]byte
	length int
}

func (s *sniffer) sniff(datagram []byte) mpegts.Carriage {
	carriage := mpegts.Recognise(datagram)
	if carriage != mpegts.None || s.length+len(datagram) > len(s.recent) {
		s.length = 0
	}
	if carriage == mpegts.None && len(datagram) <= len(s.recent)/2 {
		s.length += copy(s.recent[s.length:], datagram)
		if s.length > len(s.recent)/2 && mpegts.Recognise(s.recent[:s.length]) == mpegts.Bare {
			return mpegts.Bare
		}
	}
	return carriage
}
