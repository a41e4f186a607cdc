package stream_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"evenflow/stream"
)

// Relay a burst to a receiver at 1 Mb/s.
func Example() {
	receiver, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	engine, err := stream.NewEngine(stream.EngineOptions{})
	if err != nil {
		log.Fatal(err)
	}
	config := stream.Defaults()
	config.Input = "udp://127.0.0.1:9876"
	config.Outputs = []string{"udp://" + receiver.LocalAddr().String()}
	config.Rate = 1_000_000
	relay, err := engine.Start(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}

	encoder, err := net.Dial("udp", "127.0.0.1:9876")
	if err != nil {
		log.Fatal(err)
	}
	for range 10 {
		_, _ = encoder.Write(make([]byte, 1250))
	}
	for range 10 {
		_, _, _ = receiver.ReadFrom(make([]byte, 1500)) // one every 10 ms
	}

	relay.Drain()
	<-relay.Done()
	engine.Close()
	stats := relay.Stats()
	fmt.Println(stats.Sent.Datagrams, "sent,", stats.Dropped.Total(), "dropped")
	// Output: 10 sent, 0 dropped
}
