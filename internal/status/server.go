package status

import (
	"embed"
	"encoding/json"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"evenflow/internal/web"
	"evenflow/pacer"
)

var (
	//go:embed page/index.html
	page []byte
	//go:embed page/*.css page/*.js
	pageFiles embed.FS
)

// Snapshot is the whole daemon as it is shown.
type Snapshot struct {
	// Alive is false if a pacing thread has stopped answering.
	Alive   bool
	Link    pacer.Bitrate
	Streams []View
	// Stopping is set once every stream has been told to drain.
	Stopping bool
	// ReloadError is why the config on disk was refused at ReloadAt, while it is not the one in use.
	ReloadError error
	ReloadAt    time.Time
}

// Serve serves the status page, the API, the metrics and the health check. All are read-only.
func Serve(address string, snapshot func() Snapshot) (*http.Server, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{snapshot}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { web.Page(w, page) })
	routes.Handle("GET /page/{file}", http.FileServerFS(pageFiles))
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8, DisableCompression: true}))
	routes.HandleFunc("GET /api/streams", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusOK, describe(snapshot(), r.URL.Query(), time.Now()))
	})
	routes.HandleFunc("GET /api/events", func(w http.ResponseWriter, r *http.Request) {
		if s, only := snapshot(), choose(r.URL.Query()["stream"]); s.hasAll(w, only) {
			writeJSON(w, http.StatusOK, describeEvents(s, only, time.Now()))
		}
	})
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) { health(w, r, snapshot()) })

	host, _, _ := net.SplitHostPort(address)
	private := host == "localhost" || net.ParseIP(host).IsLoopback()
	return web.Serve(address, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if private && !web.KnownHost(r) {
			http.Error(w, "this server is on loopback: ask for it as localhost or by its IP address", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	}))
}

// hasAll reports whether all the chosen streams exist. If not, it answers the request.
func (s *Snapshot) hasAll(w http.ResponseWriter, only chosen) bool {
	found := 0
	for i := range s.Streams {
		if only[s.Streams[i].Name] {
			found++
		}
	}
	if found < len(only) {
		http.Error(w, "there is no such stream", http.StatusNotFound)
	}
	return found == len(only)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}

// health answers 200 while the daemon works. A missing encoder is no reason to
// restart it, so the streams decide the status only on request.
func health(w http.ResponseWriter, r *http.Request, s Snapshot) {
	answer := struct {
		Alive   bool             `json:"alive"`
		Sending bool             `json:"sending"`
		Good    bool             `json:"good"`
		Streams map[string]State `json:"streams"`
	}{s.Alive, true, true, map[string]State{}}
	only := choose(r.URL.Query()["stream"])
	for _, v := range s.Streams {
		if len(only) == 0 || only[v.Name] {
			answer.Streams[v.Name], answer.Sending, answer.Good = v.State, answer.Sending && v.Sending(), answer.Good && v.State == Good
		}
	}
	met, known := map[string]bool{"": true, "sending": answer.Sending, "good": answer.Good}[r.URL.Query().Get("require")]
	switch {
	case !known:
		http.Error(w, "require is sending or good", http.StatusBadRequest)
	case !s.hasAll(w, only):
	case met && s.Alive:
		writeJSON(w, http.StatusOK, answer)
	default:
		writeJSON(w, http.StatusServiceUnavailable, answer)
	}
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1e3 }
