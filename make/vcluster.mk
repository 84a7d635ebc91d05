.PHONY: test-vcluster
# CI=true: whoever asks for these tests wants a failure, not a skip, where they cannot run.
test-vcluster: ## Run a real vCluster on a real node, from VCLUSTER_BIN, VCLUSTER_CHART and, for SQLite, KINE_BIN; needs root
	CI=true VCLUSTER_BIN='$(abspath $(VCLUSTER_BIN))' VCLUSTER_CHART='$(abspath $(VCLUSTER_CHART))' KINE_BIN='$(abspath $(KINE_BIN))' \
		go test -trimpath -count=1 -v -timeout 90m ./test/vcluster -vcluster $(TESTFLAGS)
