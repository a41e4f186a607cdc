package rtp_test

import (
	"fmt"

	"evenflow/rtp"
)

// Tell RTP from RTCP on a shared port.
func ExampleIsRTCP() {
	media := make([]byte, rtp.HeaderSize+160)
	rtp.NewSource(8).Stamp(media, 0, true)
	receiverReport := []byte{0x80, 201, 0, 1, 0xca, 0xfe, 0xba, 0xbe}

	fmt.Println(rtp.IsRTCP(media), rtp.IsRTCP(receiverReport))
	// Output: false true
}
