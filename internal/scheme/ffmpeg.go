package scheme

import (
	"fmt"
	"strings"

	"evenflow/internal/endpoint"
	"evenflow/internal/transport"
)

var hasKeyInPath = like(`^rtmp`)

// adviseFFmpeg refuses an input of a protocol that ffmpeg speaks, with the input to use instead.
func adviseFFmpeg(text string, _ transport.Options) (transport.Source, error) {
	text = strings.TrimSpace(text)
	shown, hidden := endpoint.RedactAroundPath(text), ""
	if hasKeyInPath(text) {
		shown = endpoint.Redact(text)
	}
	if shown != text {
		hidden = ", and put back what " + endpoint.Hidden + " hides"
	}
	return nil, fmt.Errorf("evenflow does not speak that protocol, but can run ffmpeg: make the input %s%s", transport.ByFFmpeg(shown), hidden)
}
