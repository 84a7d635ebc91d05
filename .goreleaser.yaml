# `make release` runs this, after it has put the images and the chart in dist/release. It publishes nothing.
version: 2
project_name: vclusterdns
dist: dist/goreleaser

# A snapshot needs no tag, so any checkout can be built under the version that make is given.
snapshot:
  version_template: "{{ .Env.VERSION }}"

builds:
  - main: ./cmd/vclusterdns
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["{{ .Env.LDFLAGS }}"]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - files: [LICENSE, README.md]
    format_overrides:
      - goos: windows
        formats: [zip]

# The default arguments would look licences up on the network.
sboms:
  - id: cli
    artifacts: archive
    documents: ["{{ .ArtifactName }}.spdx.json"]
    args: [scan, $artifact, --output, spdx-json=$document]
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: dist/release/*

changelog:
  disable: true

release:
  disable: true
