# Setting BENCHFLAGS leaves docs/ alone. BENCHFLAGS=-h lists the flags.
BENCHFLAGS ?= -doc docs/reference/performance.md

GO_BENCH := go test -trimpath -run '^$$' -benchtime 1x -timeout 20m -bench

.PHONY: bench bench-dns bench-endpoint-sync
bench: ## Run every benchmark below; Linux only
	$(MAKE) --no-print-directory bench-dns
	$(MAKE) --no-print-directory bench-endpoint-sync

bench-dns: bin/coredns ## Measure the plugin beside stock CoreDNS, and update docs/reference/performance.md
	go run -trimpath ./hack/bench $(BENCHFLAGS)

bench-endpoint-sync: ## Measure endpoint-sync with 1,000 mappings
	$(GO_BENCH) '^BenchmarkThousandMappings$$' ./test/endpointsync
