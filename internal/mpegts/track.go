package mpegts

// maxTracks is how many PIDs with a clock or frames are followed. A full
// multiplex has a hundred or so. Packets of any more still pass, with their
// PCRs moved by the time that they waited.
const maxTracks = 512

// track is what is known of one PID. The stages are seconds apart in the
// stream, so each has its own part.
type track struct {
	pid    PID
	intake intakeTrack
	dating datingTrack
	output outputTrack
}

type tracks struct {
	byPID [NullPID + 1]uint16 // index in all, plus one
	all   []track
}

// find returns a PID's track, or nil.
func (t *tracks) find(pid PID) *track {
	if i := t.byPID[pid]; i != 0 {
		return &t.all[i-1]
	}
	return nil
}

// add starts a track for a PID, unless there is no room.
func (t *tracks) add(pid PID) *track {
	if len(t.all) == cap(t.all) {
		return nil
	}
	t.all = append(t.all, track{pid: pid})
	t.byPID[pid] = uint16(len(t.all))
	return &t.all[len(t.all)-1]
}
