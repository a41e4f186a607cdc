package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"evenflow/internal/config"
	"evenflow/internal/daemon"
)

type configFlag struct {
	Config string `short:"c" default:"config.toml" placeholder:"FILE" help:"The config file (config.toml)."`
}

type runCommand struct{ configFlag }

func (runCommand) Help() string {
	return `SIGHUP reloads the config, and keeps the old one on any error. SIGTERM or Ctrl-C sends what
is queued and exits.

Example:

  evenflow run -c /etc/evenflow/config.toml`
}

// notify tells systemd, if it started us.
func notify(state string) { _, _ = systemd.SdNotify(false, state) }

func (c *runCommand) Run() error {
	signals, reloads := interrupts(endingSignals...), make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	file, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	log := daemon.NewLog(os.Stderr, file.Log)
	defer log.Flush(patience)
	d, err := daemon.Start(file, log.Logger)
	if err != nil {
		return err
	}
	defer d.Close()
	announce(log, "running", file)
	notify(systemd.SdNotifyReady)
	go feedWatchdog(d)

	for {
		select {
		case <-reloads:
			notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
			c.reload(d, log, file.Log.Format)
			notify(systemd.SdNotifyReady)
		case <-signals:
			notify(systemd.SdNotifyStopping)
			log.Info("draining: interrupt again to stop at once")
			select {
			case <-d.Drain():
				return nil
			case <-signals:
				return errors.New("stopped before the buckets had drained")
			}
		}
	}
}

func (c *runCommand) reload(d *daemon.Daemon, log *daemon.Log, format string) {
	file, err := d.Reload(c.Config)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			log.Error("not reloaded: the old config stays in use", "error", strings.TrimSpace(line))
		}
		return
	}
	if log.SetLevel(file.Log.Level); file.Log.Format != format {
		log.Warn("the log's format changes at the next start")
	}
	announce(log, "reloaded", file)
}

func announce(log *daemon.Log, what string, file *config.File) {
	for _, note := range file.Notes {
		log.Warn(note)
	}
	if file.Status.Listen == "" {
		log.Info(what, "streams", len(file.Streams))
	} else {
		log.Info(what, "streams", len(file.Streams), "status", "http://"+file.Status.Listen+"/")
	}
}

// feedWatchdog keeps systemd from restarting us for as long as the pacing threads answer.
func feedWatchdog(d *daemon.Daemon) {
	interval, _ := systemd.SdWatchdogEnabled(false)
	if interval == 0 {
		return
	}
	for range time.Tick(interval / 4) {
		if d.Alive() {
			notify(systemd.SdNotifyWatchdog)
		}
	}
}

type checkCommand struct{ configFlag }

func (checkCommand) Help() string {
	return `Lists every fault with its line, and whatever would keep a stream from starting now: it looks up
host names, and reads input files through. It opens no socket, so it can run beside the daemon.

Example:

  evenflow check -c /etc/evenflow/config.toml`
}

func (c *checkCommand) Run() error {
	file, err := config.Check(context.Background(), c.Config)
	if err != nil {
		return err
	}
	for _, note := range file.Notes {
		fmt.Fprintln(os.Stderr, "evenflow: note:", note)
	}
	return file.Describe(os.Stdout)
}

type reloadCommand struct {
	configFlag
	PID int `arg:"" name:"pid" help:"The daemon's process ID."`
}

func (reloadCommand) Help() string {
	return `Sends the daemon SIGHUP, unless the config has a fault that would make it keep the old one.
The systemd unit reloads this way, so that a bad config makes "systemctl reload" fail.

Example:

  evenflow reload -c /etc/evenflow/config.toml "$(pidof evenflow)"`
}

func (c *reloadCommand) Run() error {
	if c.PID <= 0 {
		return usageError("pid", errors.New("it must be the process ID of `evenflow run`"))
	}
	file, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	if file.Unavailable != nil {
		for line := range strings.Lines(file.Unavailable.Error()) {
			fmt.Fprintln(os.Stderr, "evenflow: warning:", strings.TrimSpace(line))
		}
	}
	daemon, err := os.FindProcess(c.PID)
	if err == nil {
		err = daemon.Signal(syscall.SIGHUP)
	}
	if err != nil {
		return fmt.Errorf("cannot signal process %d: %w", c.PID, err)
	}
	return nil
}
