package endpoint

import (
	"regexp"
	"slices"
	"strings"
)

// Hidden stands for a secret.
const Hidden = "***"

var (
	// anyAddress matches an address inside other text: with a scheme, or as a host and port with options.
	anyAddress = regexp.MustCompile(`(?i)\b[a-z][a-z0-9+]+://[^\s"']*|[^\s"'?#]*:\d+[^\s"'?#]*[?#][^\s"']*`)
	schemePart = regexp.MustCompile(`(?i)^\s*[a-z][a-z0-9+]+://`)

	// publicPaths are the schemes whose paths are known to hold no secret. RTMP's, for one, holds the stream key.
	publicPaths = []string{"udp://", "rtp://", "whip://", "whep://"}
)

// Redact returns an address without anything that may be a secret: a user and
// password, a fragment, the value of any option that is not known to be harmless,
// and the path of a protocol that we do not know. Text that is no address comes back as it is.
func Redact(address string) string {
	scheme := schemePart.FindString(address)
	if scheme == "" {
		return RedactWithin(address)
	}
	return scheme + redactRest(strings.ToLower(strings.TrimSpace(scheme)), address[len(scheme):])
}

// RedactAroundPath is Redact for an address with a scheme, but leaves its path.
func RedactAroundPath(address string) string {
	scheme := schemePart.FindString(address)
	return scheme + redactRest(publicPaths[0], address[len(scheme):])
}

// RedactWithin redacts each address that stands in a message. It is for text that we did not write.
func RedactWithin(text string) string {
	return anyAddress.ReplaceAllStringFunc(text, func(address string) string {
		if schemePart.MatchString(address) {
			return Redact(address)
		}
		return redactRest(publicPaths[0], address)
	})
}

// redactRest redacts what follows the scheme.
func redactRest(scheme, rest string) string {
	var shown strings.Builder
	// A password may hold any character, so all before the last @ is suspect,
	// unless it is a multicast source or the @ is inside an option's value.
	if at := strings.LastIndex(rest, "@"); at > 0 && !isSourceList(rest[:at]) {
		if before, _, inOption := strings.Cut(rest[:at], "="); !inOption || !strings.ContainsAny(before, "?#") {
			shown.WriteString(Hidden + "@")
			rest = rest[at+1:]
		}
	}
	rest, _, hasFragment := strings.Cut(rest, "#")
	rest, query, hasQuery := strings.Cut(rest, "?")
	if host, path, _ := strings.Cut(rest, "/"); path != "" && !slices.Contains(publicPaths, scheme) {
		rest = host + "/" + Hidden
	}
	// Options that follow no question mark are a typing mistake, and may be secrets all the same.
	if before, _, found := strings.Cut(rest, "="); found {
		rest = before + "=" + Hidden
	}
	shown.WriteString(rest)
	if hasQuery {
		shown.WriteString("?" + redactOptions(query))
	}
	if hasFragment {
		shown.WriteString("#" + Hidden)
	}
	return shown.String()
}

func isSourceList(text string) bool {
	_, err := parseIPs(text)
	return err == nil || strings.Trim(text, "0123456789.,") == ""
}

// redactOptions hides all that follows the first option that we do not know, as its value may hold an ampersand.
func redactOptions(query string) string {
	options := strings.Split(query, "&")
	for i, option := range options {
		name, value, hasValue := strings.Cut(option, "=")
		switch known := slices.Contains(socketOptions, strings.ToLower(name)); {
		case option == "", known && !strings.ContainsAny(value, "=?"):
			continue
		case hasValue:
			options[i] = name + "=" + Hidden
		default:
			options[i] = Hidden
		}
		return strings.Join(options[:i+1], "&")
	}
	return query
}
