# The .deb, as packaging/release builds it.
name: evenflow
arch: ${GOARCH}
version: ${VERSION}
section: net
maintainer: evenflow maintainers
description: |
  Constant-bitrate pacer for RTP, UDP, MPEG-TS and WebRTC
  Queues media packets in a leaky bucket and sends them evenly spaced.
contents:
  - {src: "${BINARY}", dst: /usr/bin/evenflow, expand: true, file_info: {mode: 0755}}
  - {src: config.toml, dst: /etc/evenflow/config.toml, type: config|noreplace}
  - {src: packaging/evenflow.service, dst: /usr/lib/systemd/system/evenflow.service}
  - {src: README.md, dst: /usr/share/doc/evenflow/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/evenflow/CHANGELOG.md}
  - {src: docs, dst: /usr/share/doc/evenflow/docs, type: tree}
