version: "2"

run:
  tests: true
  build-tags: [release]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    forbidigo:
      forbid:
        - {pattern: '^synctest\.Test$', msg: 'call bubble.Test, which does not crash under the race detector'}
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
  exclusions:
    presets: [std-error-handling]
    rules:
      # vCluster's replicas have legacy Endpoints, and users' tools still read them.
      - linters: [staticcheck]
        text: 'SA1019: \S*Endpoint(s|Subset|Address|Port)\w* is deprecated'
      # These errors begin with a proper name.
      - linters: [staticcheck]
        text: ST1005
        source: '"(Corefile|Service|Kubernetes)'

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/vclusterdns/vclusterdns]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
