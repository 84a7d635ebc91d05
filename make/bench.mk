# Setting BENCHFLAGS leaves docs/ alone. BENCHFLAGS=-h lists the flags.
BENCHFLAGS ?= -doc docs/reference/performance.md

GO_BENCH := go test -trimpath -run '^$$' -benchtime 1x -timeout 20m -bench

BENCHMARKS := bench-dns bench-endpoint-sync bench-routes bench-doctor

.PHONY: bench $(BENCHMARKS)
bench: ## Run every benchmark below, one after the other; Linux only
	$(MAKE) --no-print-directory -j1 $(BENCHMARKS)

bench-dns: bin/coredns ## Measure the plugin beside stock CoreDNS, and update docs/reference/performance.md
	go run -trimpath ./hack/bench $(BENCHFLAGS)

bench-endpoint-sync: ## Measure endpoint-sync with 1,000 mappings each way, beside large objects, and as an idle sidecar
	$(GO_BENCH) '^Benchmark(ThousandMappings|LargeAnnotations|LargeObjects|OneBackendChanges)$$' ./test/endpointsync
	$(GO_BENCH) '^BenchmarkIdleSidecar$$' ./test/endpointsync/sidecar

bench-routes: ## Measure route-webhook with 10,000 Services and 2,000 routes, alone and beside a large tenant
	$(GO_BENCH) '^Benchmark(TwoThousandRoutes|BesideALargeTenant)$$' ./test/routes

bench-doctor: ## Measure doctor --all with 50 vClusters
	$(GO_BENCH) '^BenchmarkFiftyVClusters$$' -benchtime 3x ./test/cli
