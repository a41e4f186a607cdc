//go:build ignore

// This writes bursty.pcap.gz: five seconds of made-up video over RTP, each frame
// one burst, with a key frame once a second. From the repository's root:
//
//	go run testdata/generate.go
package main

import (
	"compress/gzip"
	"encoding/binary"
	"errors"
	"log"
	"net/netip"
	"os"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/probe"
	"evenflow/pacer"
)

func main() {
	file, err := os.Create("testdata/bursty.pcap.gz")
	if err != nil {
		log.Fatal(err)
	}
	zipped := gzip.NewWriter(file)
	out := capture.NewRecordWriter()
	_, err = zipped.Write(capture.FileHeader())

	start := pacer.Time(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	d := capture.Datagram{From: netip.MustParseAddrPort("192.0.2.1:40000"), To: netip.MustParseAddrPort("192.0.2.2:5004")}
	encoder, sequence := probe.NewEncoder(2*pacer.Mbps, 8, 1200), uint16(0)
	for frame := range 5 * probe.GroupLength {
		d.At = start.Add(time.Duration(frame) * probe.FrameInterval)
		encoder.Frame(func(packet []byte) {
			// In place of the encoder's random ones, so that the file is the same each time.
			sequence++
			binary.BigEndian.PutUint16(packet[2:], sequence)
			binary.BigEndian.PutUint32(packet[4:], uint32(frame)*3600)
			binary.BigEndian.PutUint32(packet[8:], 0x1a2b3c4d)
			d.Data, d.At = packet, d.At.Add(10*time.Microsecond) // a gigabit link
			err = errors.Join(err, out.Write(zipped, &d))
		})
	}
	if err := errors.Join(err, zipped.Close(), file.Close()); err != nil {
		log.Fatal(err)
	}
}
