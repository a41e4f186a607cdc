// Package daemon keeps the streams of a config file running, through failures and reloads.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"evenflow/internal/config"
	"evenflow/internal/status"
	"evenflow/stream"
)

const (
	// A pacing thread that has not answered for stuckAfter is stuck.
	stuckAfter = 3 * time.Second
	// With up to fewStreams, a reader of the status gets counts fresher than the last second's.
	fewStreams = 20
)

// Daemon runs streams.
type Daemon struct {
	engine  *stream.Engine
	log     *slog.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	pinged  atomic.Int64
	polls   pollSchedule
	began   time.Time
	server  *http.Server

	mu          sync.Mutex
	file        *config.File
	runners     []*runner
	stopping    bool
	reloadError error
	reloadAt    time.Time
}

// Start starts every stream of a config. One that cannot start is tried again, and stops no other.
func Start(file *config.File, log *slog.Logger) (*Daemon, error) {
	engine, err := stream.NewEngine(file.Engine)
	if err != nil {
		return nil, err
	}
	d := &Daemon{engine: engine, log: log, began: time.Now(), file: &config.File{Engine: file.Engine}}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	go d.ping()
	if err := d.apply(file); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) ping() {
	for tick := time.Tick(time.Second); d.ctx.Err() == nil; {
		d.engine.Ping()
		d.pinged.Store(int64(time.Since(d.began)))
		select {
		case <-tick:
		case <-d.ctx.Done():
		}
	}
}

// Alive reports whether every pacing thread has answered lately.
func (d *Daemon) Alive() bool { return time.Since(d.began)-time.Duration(d.pinged.Load()) < stuckAfter }

// Reload reads the config again. On any error the old one stays in use. It
// returns the one in use. Do not call it twice at once.
func (d *Daemon) Reload(path string) (*config.File, error) {
	file, err := config.Load(path)
	if err == nil {
		err = d.apply(file)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reloadError, d.reloadAt = err, time.Now()
	return d.file, err
}

func (d *Daemon) apply(file *config.File) error {
	if !reflect.DeepEqual(file.Engine, d.file.Engine) {
		return errors.New("[engine] cannot change while running: restart evenflow")
	}
	if err := d.engine.SetLink(file.Link.Rate); err != nil {
		return fmt.Errorf("[link]: %w", err)
	}
	if listen := file.Status.Listen; listen != d.file.Status.Listen {
		if err := d.serve(listen); err != nil {
			return errors.Join(fmt.Errorf("[status]: %w", err), d.serve(d.file.Status.Listen), d.engine.SetLink(d.file.Link.Rate))
		}
	}
	d.applyStreams(file)
	return nil
}

// serve moves the status server to an address, which may have the port of the old one.
func (d *Daemon) serve(address string) (err error) {
	closeServer(d.server)
	if d.server = nil; address != "" {
		d.server, err = status.Serve(address, d.Snapshot)
	}
	return err
}

func closeServer(server *http.Server) {
	if server != nil {
		_ = server.Close()
	}
}

// Snapshot returns the state of everything.
func (d *Daemon) Snapshot() status.Snapshot {
	d.mu.Lock()
	s := status.Snapshot{Alive: d.Alive(), Link: d.file.Link.Rate, Stopping: d.stopping, ReloadError: d.reloadError, ReloadAt: d.reloadAt}
	runners := slices.Clone(d.runners)
	d.mu.Unlock()
	patience, cancel := context.WithTimeout(context.Background(), freshFor)
	defer cancel()
	s.Streams = make([]status.View, len(runners))
	for i, r := range runners {
		if len(runners) <= fewStreams {
			r.display.refresh(patience)
		}
		s.Streams[i] = r.display.snapshot()
	}
	return s
}

// Drain tells every stream to send what it has queued and end. The channel is closed when all have.
func (d *Daemon) Drain() <-chan struct{} {
	d.mu.Lock()
	d.stopping = true
	d.mu.Unlock()
	for _, r := range d.runners {
		r.retire()
	}
	drained := make(chan struct{})
	go func() {
		d.running.Wait()
		close(drained)
	}()
	return drained
}

// Close stops everything at once.
func (d *Daemon) Close() {
	d.cancel()
	closeServer(d.server)
	d.engine.Close()
	d.running.Wait()
}
