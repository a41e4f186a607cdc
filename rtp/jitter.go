package rtp

import (
	"math"
	"time"

	"evenflow/pacer"
)

// Jitter is the interarrival jitter of RFC 3550, section 6.4.1. It compares
// arrivals with timestamps, so spreading out a video frame's packets raises it.
type Jitter struct {
	// ClockRate is the timestamps' rate, in hertz. Set it first.
	ClockRate int

	packets                     int64
	arrived                     pacer.Time
	timestamp                   uint32
	tick, current, sum, highest float64 // nanoseconds
}

// Observe notes a packet, in order of arrival.
func (j *Jitter) Observe(arrived pacer.Time, timestamp uint32) {
	j.packets++
	if j.packets > 1 {
		difference := float64(arrived-j.arrived) - float64(int32(timestamp-j.timestamp))*j.tick
		j.current += (math.Abs(difference) - j.current) / 16
		j.sum += j.current
		if j.current > j.highest {
			j.highest = j.current
		}
	} else {
		j.tick = 1e9 / float64(j.ClockRate)
	}
	j.arrived, j.timestamp = arrived, timestamp
}

// Mean returns the mean over every packet after the first.
func (j *Jitter) Mean() time.Duration { return time.Duration(j.sum / float64(max(j.packets-1, 1))) }

// Max returns the highest jitter so far.
func (j *Jitter) Max() time.Duration { return time.Duration(j.highest) }

// ClockRateOf returns the clock rate of a static payload type (RFC 3551,
// section 6), or 0 for any other.
func ClockRateOf(payloadType uint8) int {
	switch payloadType {
	case 0, 3, 4, 5, 7, 8, 9, 12, 13, 15, 18:
		return 8000
	case 6:
		return 16000
	case 10, 11:
		return 44100
	case 16:
		return 11025
	case 17:
		return 22050
	case 14, 25, 26, 28, 31, 32, 33, 34:
		return 90000
	}
	return 0
}
