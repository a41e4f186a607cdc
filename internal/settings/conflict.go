package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"evenflow/internal/endpoint"
)

// Endpoints returns the stream's input, and then its outputs.
func (s *Settings) Endpoints() []endpoint.Endpoint {
	return append([]endpoint.Endpoint{s.Input}, s.Outputs...)
}

// Index finds the streams that have the same ports, files or destinations as another, without comparing every pair.
type Index map[string][]int

// Add files a stream under a number.
func (x Index) Add(number int, s *Settings) {
	for _, key := range s.keys() {
		x[key] = append(x[key], number)
	}
}

func (s *Settings) keys() (keys []string) {
	for _, e := range s.Endpoints() {
		keys = append(keys, e.Keys()...)
		for _, to := range e.Sends {
			keys = append(keys, fmt.Sprint("to ", to.Name, to.AddrPort()))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Near returns the numbers of the streams that s may clash with, in order.
func (x Index) Near(s *Settings) (numbers []int) {
	for _, key := range s.keys() {
		numbers = append(numbers, x[key]...)
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// ClashWith returns why s cannot run beside another stream, which has the given name, or nil if it can.
func (s *Settings) ClashWith(other *Settings, name string) error {
	for i, e := range s.Endpoints() {
		key := "outputs"
		if i == 0 {
			key = "input"
		}
		for _, theirs := range other.Endpoints() {
			switch e.ClashWith(&theirs.Claims) {
			case endpoint.SamePort:
				return &endpoint.SettingError{Key: key, Err: fmt.Errorf("%q has a port that stream %q uses: choose another (rtp:// also uses the port above)", e.Name, name)}
			case endpoint.ServerSettings:
				return &endpoint.SettingError{Key: "tls_cert", Err: fmt.Errorf("it shares a port with stream %q, so it needs the same certificate and public address", name)}
			case endpoint.SameThing:
				return &endpoint.SettingError{Key: key, Err: fmt.Errorf("%q is used by stream %q too: choose another", e.Name, name)}
			}
		}
	}
	return nil
}

// ServesOn reports whether the stream has a server on a TCP port.
func (s *Settings) ServesOn(port uint16) bool {
	return slices.ContainsFunc(s.Endpoints(), func(e endpoint.Endpoint) bool {
		return slices.ContainsFunc(e.Servers, func(server endpoint.Server) bool { return server.Port == port })
	})
}

// Conflicts finds what keeps streams from running side by side. Each fault is
// an *endpoint.SettingError, under the index of the stream that it concerns.
func Conflicts(names []string, streams []*Settings) map[int]error {
	faults, index := map[int]error{}, Index{}
	for i, s := range streams {
		for _, j := range index.Near(s) {
			if faults[i] = s.ClashWith(streams[j], names[j]); faults[i] != nil {
				break
			}
		}
		index.Add(i, s)
	}
	for i, err := range loops(names, streams, index) {
		faults[i] = errors.Join(faults[i], err)
	}
	maps.DeleteFunc(faults, func(_ int, err error) bool { return err == nil })
	return faults
}

// loops searches, depth first, for streams whose output comes back to them by way of others.
func loops(names []string, streams []*Settings, index Index) map[int]error {
	const unseen, open, closed = 0, 1, 2
	faults, state := map[int]error{}, make([]int, len(streams))
	var visit func(i int)
	visit = func(i int) {
		state[i] = open
		for _, o := range streams[i].Outputs {
			for _, j := range listeners(index, &o) {
				switch {
				case j == i || LoopsBack(&o, &streams[j].Input) == nil: // New has told of a stream's loop to itself
				case state[j] == open:
					err := fmt.Errorf("%q loops back here by way of stream %q: choose another port", o.Name, names[j])
					faults[i] = errors.Join(faults[i], &endpoint.SettingError{Key: "outputs", Err: err})
				case state[j] == unseen:
					visit(j)
				}
			}
		}
		state[i] = closed
	}
	for i := range streams {
		if state[i] == unseen {
			visit(i)
		}
	}
	return faults
}

// listeners returns the streams that claim a port that an output sends to.
func listeners(index Index, output *endpoint.Endpoint) (numbers []int) {
	for _, to := range output.Sends {
		for _, key := range to.Keys() {
			numbers = append(numbers, index[key]...)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}
