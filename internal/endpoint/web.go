package endpoint

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Web is a parsed whip:// or whep:// address.
type Web struct {
	Listen string // host and port, for both HTTP and media
	Path   string
}

var plainPath = regexp.MustCompile(`^(/[\w-][\w.-]*)+$`)

// ParseWeb reads an address such as whep://127.0.0.1:8889/live. With no host it is on loopback.
func ParseWeb(text string) (Web, error) {
	// A valid address has nothing to hide, and this way no error can quote a secret.
	u, err := url.Parse(strings.TrimSpace(Redact(text)))
	if err != nil {
		return Web{}, errors.Unwrap(err)
	}
	host, path := u.Hostname(), strings.TrimSuffix(u.Path, "/")
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	switch port, err := strconv.ParseUint(u.Port(), 10, 16); {
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return Web{}, errors.New("it takes only a host, a port and a path: a token goes in a file or the environment")
	case err != nil || port == 0:
		return Web{}, fmt.Errorf("it needs a port, such as %s://127.0.0.1:8889/live", u.Scheme)
	case !plainPath.MatchString(path):
		return Web{}, fmt.Errorf("it needs a path of letters, digits, - and _, such as %s://%s/live", u.Scheme, u.Host)
	}
	return Web{net.JoinHostPort(host, u.Port()), path}, nil
}

// OnLoopback reports whether only this machine can reach the address.
func (w Web) OnLoopback() bool {
	host, _, _ := net.SplitHostPort(w.Listen)
	return net.ParseIP(host).IsLoopback()
}

// Claims returns what serving the address takes. Paths share a port if their settings are the same.
func (w Web) Claims(settings string) Claims {
	claims := Claims{Owns: []string{"path " + w.Listen + w.Path}}
	if s := (Socket{}); s.setHostPort(w.Listen) == nil {
		claims.Servers = []Server{{s, settings}}
	}
	return claims
}
