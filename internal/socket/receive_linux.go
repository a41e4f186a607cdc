package socket

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Stamp has the kernel time each arrival.
func (s *Socket) Stamp() error {
	s.stamps = true
	return unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
}

// Receive returns up to limit waiting datagrams, without blocking.
func (s *Socket) Receive(b *Batch, limit int) []Datagram {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&b.headers[0])),
		uintptr(min(limit, len(b.headers))), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		if errno != unix.EAGAIN {
			s.noteError(timer.Now(), errno)
		}
		return nil
	}
	for i := range int(n) {
		name := &b.places[i].name
		ip := netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(name)).Addr)
		if s.ipv6 {
			if ip = netip.AddrFrom16(name.Addr).Unmap(); name.Scope_id != 0 {
				s.scope = name.Scope_id
			}
		}
		b.datagrams[i] = Datagram{
			Data: b.places[i].data[:b.headers[i].length],
			From: netip.AddrPortFrom(ip, binary.BigEndian.Uint16(portBytes(name))),
		}
		if s.stamps {
			b.datagrams[i].Arrived = pacer.Time(b.places[i].stamp.time.Nano())
		}
		b.headers[i].resetLengths()
	}
	return b.datagrams[:n]
}

// SetReceiveBuffer asks for a receive buffer of another size. Unlike other methods, it may be called at any time.
func (s *Socket) SetReceiveBuffer(size int) {
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size) // the system may cap it
}

// ReceiveBuffer returns the size of receive buffer that the system granted.
func (s *Socket) ReceiveBuffer() int { return s.buffer(unix.SO_RCVBUF) }

// SendBuffer returns the size of send buffer that the system granted.
func (s *Socket) SendBuffer() int { return s.buffer(unix.SO_SNDBUF) }

func (s *Socket) buffer(option int) int {
	size, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, option)
	return size / 2 // Linux doubles it to cover its own bookkeeping
}

// KernelDrops returns how many datagrams the system dropped before we read them.
// SO_MEMINFO has the count at any time; SO_RXQ_OVFL only with a later datagram.
func (s *Socket) KernelDrops() uint64 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno == 0 {
		s.drops += uint64(info[unix.SK_MEMINFO_DROPS] - s.lastDrops) // the kernel's count wraps
		s.lastDrops = info[unix.SK_MEMINFO_DROPS]
	}
	return s.drops
}

// Batch is the memory that Receive fills. Sockets read by one thread can share it.
type Batch struct {
	headers   []messageHeader
	places    []place
	datagrams []Datagram
}

// messageHeader is struct mmsghdr.
type messageHeader struct {
	unix.Msghdr
	length uint32
}

type place struct {
	name   unix.RawSockaddrInet6
	vector unix.Iovec
	data   []byte
	stamp  struct { // the one control message that we ask for
		unix.Cmsghdr
		time unix.Timespec
	}
}

// resetLengths offers the whole of the room for an address and a timestamp. Each read
// overwrites these lengths with what it used, which may be too little for another socket.
func (h *messageHeader) resetLengths() {
	h.Namelen = unix.SizeofSockaddrInet6
	h.SetControllen(int(unsafe.Sizeof(place{}.stamp)))
}

// NewBatch returns room for n datagrams of any size.
func NewBatch(n int) *Batch {
	const stride = 1<<16 + 1536 // not a power of two, so that the places spread over the cache
	b := &Batch{make([]messageHeader, n), make([]place, n), make([]Datagram, n)}
	memory := make([]byte, n*stride)
	for i := range b.places {
		p, h := &b.places[i], &b.headers[i]
		p.data = memory[i*stride:][:stride]
		p.vector.Base = &p.data[0]
		p.vector.SetLen(stride)
		h.Name, h.Control, h.Iov = (*byte)(unsafe.Pointer(&p.name)), (*byte)(unsafe.Pointer(&p.stamp)), &p.vector
		h.SetIovlen(1)
		h.resetLengths()
	}
	return b
}
