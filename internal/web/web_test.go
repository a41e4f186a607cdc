package web

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"evenflow/internal/testkit"
)

func TestQuietClientsKeepNobodyOut(t *testing.T) {
	for name, says := range map[string]string{
		"silent":        "",
		"kept alive":    "GET / HTTP/1.1\r\nHost: x\r\n\r\n",
		"half a header": "GET / HTTP/1.1\r\n",
		"half a body":   "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			address := fmt.Sprint("127.0.0.1:", testkit.Port(t)+1)
			server, err := Serve(address, nil, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }))
			testkit.Must(t, err)
			defer server.Close()
			// A server that made newcomers wait would need several timeouts to get through these.
			for range 3 * mostConnections {
				conn, err := net.Dial("tcp", address)
				testkit.Must(t, err)
				defer conn.Close()
				_, _ = io.WriteString(conn, says)
			}
			client := http.Client{Timeout: timeout - time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
			response, err := client.Get("http://" + address)
			testkit.Must(t, err)
			response.Body.Close()
		})
	}
}
