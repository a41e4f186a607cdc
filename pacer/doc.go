// Package pacer is a leaky bucket: work arrives in bursts and leaves evenly
// spaced, at a fixed rate.
//
// Choose by what you need:
//
//   - [Queue] runs work from many goroutines at a rate, on the real clock.
//   - [Bucket] is the same queue with no goroutine, lock or clock. You pass the
//     time in, so it runs as well on a precise timer as in a simulation.
//   - [Line] is the bucket's schedule alone, for a caller that keeps its own queue.
//   - [Link] shares one rate among many buckets, by priority and then by size.
//   - [Meter] has no queue. It answers whether work would overflow a bucket.
//
// Sizes are in whatever unit the [Rate] counts: bytes, rows, requests. All
// arithmetic is on integers and carries its remainders, so a rate stays exact
// however long it runs.
package pacer
