package cbr

import (
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/psi"
	"evenflow/internal/mpegts/tstd"
)

const (
	// maxTracks is how many PIDs are followed. A full multiplex has a hundred or so. Packets of
	// any more share one lane, and keep their source time.
	maxTracks = 512
	// A track may be given to another PID once it has had no packet among the last forgetAfter.
	forgetAfter = 1 << 20
)

// track is what is known of one PID.
type track struct {
	pid  mpegts.PID
	lane *lane
	own  *clock // if the PID has carried a PCR

	// What the tables say of it.
	programme *programme // nil unless a PMT lists it
	listing   psi.Stream
	tables    *tableReader // if it carries tables that we follow
	unlocks   []*track     // if it carries ECMs

	stamps stampHistory // at the intake

	// As its packets are put into its lane.
	stream    tstd.Stream
	base      *timeBase
	seen      bool
	index     int64 // of its latest packet
	counter   uint8 // likewise
	scrambled bool
	skipping  bool // the rest of a frame whose start is missing
	frame     openFrame
	margin    Ticks // of its latest time stamp
	lead      Ticks // a time stamp less its source time, if hasLead
	hasLead   bool
	advance   Ticks // how much sooner than in the source its latest frame is wanted
	// The lane's count of packets after the last one with a time stamp, and the last scrambled one.
	lastStamp, lastScrambled int64
	lastECM                  int64 // the index of the latest ECM that its packets have been made to wait for

	// As they leave.
	sentCounter uint8
	interrupted bool // a packet of ours has gone since the last of the source's
}

// openFrame is the PES packet that a track is in.
type openFrame struct {
	first   int64 // its place in the lane
	missing int   // bytes yet to come, if its length is given
	stuffed bool  // its latest packet was padded, as only the last is
	// padsFrames is set if it gives no length and the frame before ended with padding, so that it is unfinished without any.
	padsFrames bool
}

type tracks struct {
	byPID [mpegts.NullPID + 1]uint16 // index in all, plus one
	all   []*track
	next  int // to consider for reuse
	pools lanePools
}

// find returns a PID's track, or nil.
func (t *tracks) find(pid mpegts.PID) *track {
	if i := t.byPID[pid]; i != 0 {
		return t.all[i-1]
	}
	return nil
}

// get returns a PID's track, which it starts if need be, or nil if there is no room. index is the source's latest.
func (t *tracks) get(pid mpegts.PID, index int64) *track {
	if tr := t.find(pid); tr != nil || pid == mpegts.NullPID {
		return tr
	}
	place := len(t.all)
	if place < maxTracks {
		t.all = append(t.all, &track{lane: t.pools.newLane()})
	} else {
		place, t.next = t.next, (t.next+1)%maxTracks
		old := t.all[place]
		if index-old.index < forgetAfter || old.lane.entries.Len() > 0 || old.programme != nil || old.tables != nil {
			return nil
		}
		t.byPID[old.pid] = 0
	}
	tr := t.all[place]
	*tr = track{pid: pid, lane: tr.lane, index: index}
	tr.stream.Empty()
	tr.lane.track = tr
	tr.setKind(tstd.Data)
	t.byPID[pid] = uint16(place + 1)
	return tr
}

func (tr *track) setKind(k tstd.Kind) {
	tr.stream.SetKind(k)
	tr.lane.treat(tr.treatment(), true)
}

// treatment returns how the track's packets are to be sent, by what they carry now.
func (tr *track) treatment() treatment {
	t, kind := treatment{pace: tr.stream.Pace()}, tr.stream.Kind()
	switch {
	case kind.IsMedia() && !kind.IsVideo() && !tr.scrambled:
		t.early = maxEarlyAudio
	case kind.HasFrames(), tr.scrambled:
		t.early = maxEarly
	}
	switch {
	case kind.IsVideo(), kind == tstd.Data && tr.scrambled:
		t.class = bulk
	case kind == tstd.Data || kind == tstd.ServiceInformation:
		t.class = data
	}
	return t
}
