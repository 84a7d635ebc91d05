# Setting BENCHFLAGS leaves docs/ alone. BENCHFLAGS=-h lists the flags.
BENCHFLAGS ?= -doc docs/reference/performance.md

.PHONY: bench bench-dns bench-endpoint-sync
bench: ## Run both benchmarks below, in about 20 minutes; Linux only
	$(MAKE) --no-print-directory bench-dns
	$(MAKE) --no-print-directory bench-endpoint-sync

bench-dns: bin/bench/coredns ## Measure the plugin beside stock CoreDNS, and update docs/reference/performance.md
	go run -trimpath ./hack/bench $(BENCHFLAGS)

bench-endpoint-sync: ## Measure endpoint-sync with 1,000 mappings
	go test -trimpath -run '^$$' -bench '^BenchmarkThousandMappings$$' -benchtime 1x -timeout 20m ./test/endpointsync

# bin/coredns, plus a plugin that does nothing.
bin/bench/coredns: FORCE
	go build -tags bench -trimpath -ldflags '$(LDFLAGS)' -o $@ ./cmd/coredns
