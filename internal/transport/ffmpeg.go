package transport

import (
	"fmt"
	"strings"

	"github.com/kballard/go-shellquote"
)

// ByFFmpeg returns the input that has ffmpeg read a file or an address, quoted for a shell.
func ByFFmpeg(source string) string {
	options := "-i %s"
	if strings.HasPrefix(strings.ToLower(source), "rtsp") && strings.Contains(source, "://") {
		// Over UDP, ffmpeg would lose what comes while it waits for us. It gives the first frame
		// no time stamp, and cannot mux that if there are B-frames, so it is to skip it.
		options = "-rtsp_transport tcp -i %s -ss 0.1"
	}
	if strings.ContainsAny(source, " \t\n'\"\\") {
		source = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(source) + `"`
	}
	return shellquote.Join(fmt.Sprintf("exec:ffmpeg "+options+" -c copy -f mpegts -", source))
}
