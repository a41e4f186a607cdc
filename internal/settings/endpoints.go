package settings

import (
	"errors"
	"fmt"
	"slices"

	"evenflow/internal/endpoint"
	"evenflow/internal/scheme"
	"evenflow/internal/socket"
	"evenflow/internal/transport"
	"evenflow/internal/webrtc"
)

func (k *checker) parseEndpoints() {
	c := &k.Config
	options := transport.Options{
		Loop: c.Loop, Force: c.Force, Unattended: c.Unattended, Flow: c.Flow, Folder: c.Folder,
		PublishTokenFile: c.PublishTokenFile, ViewTokenFile: c.ViewTokenFile,
		Server: webrtc.ServerSettings{CertificateFile: c.TLSCert, KeyFile: c.TLSKey, PublicAddress: c.PublicAddress},
	}
	if source, err := scheme.Input(c.Input, options); k.parsed("input", c.Input, err) {
		k.Source, k.Input = source, source.Describe()
	}
	if len(c.Outputs) == 0 || len(c.Outputs) > MaxOutputs {
		k.faultf("outputs", "there are %d: give from 1 to %d", len(c.Outputs), MaxOutputs)
		return
	}
	options.Input = k.Input
	toDescribe := c.SDPOut // the first rtp:// output
	for _, text := range c.Outputs {
		d, err := scheme.Output(text, options)
		if err == nil && d.Describe().RTP && toDescribe != "" {
			described := options
			described.SDPOut, toDescribe = toDescribe, ""
			d, err = scheme.Output(text, described)
		}
		if k.parsed("outputs", text, err) {
			k.Destinations, k.Outputs = append(k.Destinations, d), append(k.Outputs, d.Describe())
		}
	}
}

// parsed records the fault in an address, if there is one, and reports whether the address was understood all the same.
func (k *checker) parsed(key, text string, err error) bool {
	fault, hasKey := errors.AsType[*endpoint.SettingError](err)
	switch {
	case err == nil:
		return true
	case !hasKey:
		k.faultf(key, "%q: %w", scheme.Name(text), err)
	case !slices.ContainsFunc(k.faults, func(f error) bool { return f.Error() == fault.Error() }): // endpoints can share a file
		k.faults = append(k.faults, fault)
	}
	_, unavailable := errors.AsType[*endpoint.UnavailableError](err)
	return hasKey || unavailable
}

// checkOutputs finds outputs that get in the way of the input, or of each other.
func (k *checker) checkOutputs() {
	for i, o := range k.Outputs {
		repeats := func(earlier endpoint.Endpoint) bool {
			return o.SharesDestination(&earlier.Claims) || o.ClashWith(&earlier.Claims) != endpoint.NoClash
		}
		switch clash := o.ClashWith(&k.Input.Claims); {
		case slices.ContainsFunc(k.Outputs[:i], repeats):
			k.faultf("outputs", "%q is given twice, or shares a port with another (rtp:// also uses the port above, and audio the next two): leave one out", o.Name)
		case clash == endpoint.SameThing && k.Input.Stored:
			k.faultf("outputs", "%q: that is the input, which would be destroyed: write to another file", o.Name)
		case clash == endpoint.SameThing:
			k.faultf("outputs", "%q has the input's path: choose another", o.Name)
		case clash != endpoint.NoClash:
			k.faultf("outputs", "%q needs a port that the input %q has: choose another", o.Name, k.Input.Name)
		default:
			k.fault("outputs", LoopsBack(&o, &k.Input))
		}
	}
}

// LoopsBack returns an error if what is sent to an output would arrive at an input.
func LoopsBack(output, input *endpoint.Endpoint) error {
	if !endpoint.AnyPair(output.Sends, input.Listens, socket.Feeds) {
		return nil
	}
	return fmt.Errorf("%q loops back to the input %q: choose another port (rtp:// also uses the port above)", output.Name, input.Name)
}
