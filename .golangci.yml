version: "2"

run:
  tests: true
  build-tags: [bench]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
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
    depguard:
      rules:
        resolution-does-no-io:
          files: ["**/internal/dns/resolve/**", "**/internal/dns/index/**", "**/internal/vcluster/**", "**/internal/kube/kubename/**", "!$test"]
          deny:
            - {pkg: github.com/coredns, desc: only the plugin knows the server}
            - {pkg: k8s.io/client-go, desc: answers come from the catalog}
        endpoint-sync-is-no-dns-server:
          files: ["**/cmd/endpoint-sync/**", "**/internal/endpointsync/**", "!$test"]
          deny:
            - {pkg: github.com/coredns, desc: endpoint-sync does not link CoreDNS}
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
