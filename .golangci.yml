version: "2"

linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing
  settings:
    # Imports point down the table in docs/architecture.md. Each rule lists what a layer
    # may import of this module; a name covers the packages under it.
    depguard:
      rules:
        libraries:
          files: ["**/pacer/*.go", "**/rtp/*.go", "**/internal/{ring,choice,takeover,meter,media,textfile,words,backoff}/*.go", "!$test"]
          list-mode: lax
          allow: [evenflow/pacer, evenflow/rtp, evenflow/internal/ring]
          deny: [&upward {pkg: evenflow/, desc: "imports point down the table in docs/architecture.md"}]
        descriptions:
          files: ["**/internal/{datagram,endpoint}/*.go", "!$test"]
          list-mode: lax
          allow: [evenflow/pacer, evenflow/rtp, evenflow/internal/media]
          deny: [*upward, {pkg: os, desc: "an address is parsed with no I/O"}]
        mpegts:
          files: ["**/internal/mpegts/**.go", "!$test"]
          list-mode: lax
          allow: [evenflow/pacer, evenflow/rtp, evenflow/internal/ring, evenflow/internal/meter, evenflow/internal/mpegts]
          deny: [*upward, &locks {pkg: sync, desc: "this layer has no goroutine or lock"}]
        stages:
          files: ["**/internal/{ingress,shape,egress,stats}/*.go", "!$test"]
          list-mode: lax
          allow: [evenflow/pacer, evenflow/rtp, evenflow/internal/ring, evenflow/internal/choice, evenflow/internal/takeover,
                  evenflow/internal/meter, evenflow/internal/media, evenflow/internal/datagram, evenflow/internal/mpegts, evenflow/internal/stats,
                  evenflow/internal/words]
          deny: [*upward, *locks]
        machine:
          files: ["**/internal/{timer,socket,engine}/*.go", "!$test"]
          list-mode: lax
          allow: [evenflow/pacer, evenflow/internal/endpoint, evenflow/internal/timer]
          deny: [*upward]
        pipeline:
          files: ["**/internal/{pipeline,webrtc}/*.go", "!$test"]
          deny:
            - {pkg: evenflow/internal/transport, desc: "protocols depend on this layer"}
            - &schemes {pkg: evenflow/internal/scheme, desc: "only the layers above the protocols parse addresses"}
            - &settings {pkg: evenflow/internal/settings, desc: "this layer is given what it needs of the config"}
            - &stream {pkg: evenflow/stream, desc: "package stream assembles this layer"}
        protocols:
          files: ["**/internal/transport/**.go", "!$test"]
          deny: [*schemes, *settings, *stream]
        assembly:
          files: ["**/internal/{scheme,settings,trial,supervise}/*.go", "!$test"]
          deny: [*stream]
        one-table:
          files: ["$all", "!**/internal/scheme/*.go", "!**/internal/transport/**.go", "!**/cmd/evenflow/arguments.go", "!$test"]
          deny: [{pkg: evenflow/internal/transport/, desc: "only package scheme names a protocol: ask the endpoint what it can do"}]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
