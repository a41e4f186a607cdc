// Package web has what our HTTP servers share: limits, and a guard against DNS rebinding.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	largestHeader = 16 << 10
	largestBody   = 64 << 10
	timeout       = 10 * time.Second
)

// Serve serves on an address until the server is closed, with TLS if secure is set.
func Serve(address string, secure *tls.Config, handler http.Handler) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use: stop the program that listens there, or choose another port", address)
	} else if err != nil {
		return nil, err
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{
		Handler: http.MaxBytesHandler(handler, largestBody), MaxHeaderBytes: largestHeader,
		ReadHeaderTimeout: timeout / 2, ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: 3 * timeout,
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError), // clients' faults, which could flood the log
		ConnState: new(connections).note,
	}
	// Close must free the port even if it comes before Serve has begun.
	serving := make(chan struct{})
	server.BaseContext = func(net.Listener) context.Context {
		close(serving)
		return context.Background()
	}
	go server.Serve(listener) //nolint:errcheck // it ends only when it is closed
	<-serving
	return server, nil
}

// KnownHost reports whether a request's Host header names this machine: by an IP address, as
// localhost, by its host name, or as one of names. Without this check, another site could point its
// own name at us (DNS rebinding) and pass as our origin.
func KnownHost(r *http.Request, names ...string) bool {
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	own, _ := os.Hostname()
	return host != "" && slices.ContainsFunc(append(names, "localhost", own, own+".local"), func(name string) bool { return strings.EqualFold(name, host) })
}

// Page serves a page that needs nothing from any other origin.
func Page(w http.ResponseWriter, html []byte) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'self'")
	_, _ = w.Write(html)
}
