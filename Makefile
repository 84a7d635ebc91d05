VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/vclusterdns/vclusterdns/internal/version.stamp=$(VERSION)

PROGRAMS := etcd kube-apiserver kube-controller-manager kubectl helm dig nginx dnsperf prometheus promtool
# Only root on Linux can run a node.
ifeq ($(shell uname -s) $(shell id -u),Linux 0)
PROGRAMS += kubelet kube-proxy kube-scheduler containerd runc host-local busybox curl
endif
FETCH := go run -trimpath ./test/lab/programs

PACKAGES ?= ./...
# The race detector needs cgo, and so a C compiler. RACE= turns it off.
RACE ?= $(shell command -v "$$(go env CC | cut -d' ' -f1)" >/dev/null 2>&1 && echo -race)
# The tests run the programs with the race detector if they have it themselves.
TESTED := $(if $(RACE),build-race,build)

# Every go command here has -trimpath and no cgo, so the dependencies compile once, and once for -race.
export CGO_ENABLED := 0

.DEFAULT_GOAL := help
.PHONY: help build build-race test test-long lint demo playground lab-programs clean FORCE

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z][a-z0-9-]*:.*## / { printf "  %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	go build -trimpath -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

build-race:
	CGO_ENABLED=1 go build -race -trimpath -ldflags '$(LDFLAGS)' -o bin/race/ ./cmd/...

# The lab builds what it runs through these two rules.
bin/race/%: FORCE
	CGO_ENABLED=1 go build -race -trimpath -ldflags '$(LDFLAGS)' -o $@ ./cmd/$*

bin/%: FORCE
	go build -trimpath -ldflags '$(LDFLAGS)' -o $@ ./cmd/$*

# Programs are fetched and built first: `go test` would hide the progress, and count the wait against
# its time limit.
test: $(TESTED) ## Run the unit tests and each program's main behaviour, with the race detector if there is a C compiler
	@$(FETCH) $(PROGRAMS) >/dev/null || [ "$$CI" != true ]
	@RACE='$(RACE)' PACKAGES='$(PACKAGES)' make/test.sh quick $(TESTFLAGS)

test-long: $(TESTED) ## Run the other tests: faults, scale, images and a real node
	@$(FETCH) $(PROGRAMS) recent-etcd >/dev/null || [ "$$CI" != true ]
	@RACE='$(RACE)' PACKAGES='$(PACKAGES)' make/test.sh long $(TESTFLAGS)

lint: ## Run gofmt, go vet, golangci-lint and actionlint, and check the go.mod files and the release's config
	@unformatted=$$("$$(go env GOROOT)/bin/gofmt" -l .) && [ -z "$$unformatted" ] || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	go mod tidy -diff
	go -C test/tools mod tidy -diff
	go vet -trimpath $(PACKAGES)
	linter=$$($(FETCH) golangci-lint) && GOFLAGS="$$(go env GOFLAGS) -trimpath" "$$linter" run $(PACKAGES)
	linter=$$($(FETCH) actionlint) && "$$linter" .github/workflows/*.yaml
	releaser=$$($(FETCH) goreleaser) && "$$releaser" check

demo: bin/coredns bin/endpoint-sync bin/route-webhook ## Show stock CoreDNS beside vclusterdns, against real API servers
	@go run -trimpath ./hack/demo

playground: bin/coredns bin/endpoint-sync bin/route-webhook ## Leave the demo's lab running, and print commands to try
	@go run -trimpath ./hack/demo -playground

lab-programs: ## Find or fetch the programs that the tests run: etcd, kube-apiserver, dig and others
	@$(FETCH) $(PROGRAMS)

clean: ## Remove bin/ and dist/
	rm -rf bin dist

-include $(wildcard make/*.mk)
