RELEASE := dist/release

.PHONY: release test-release check-version

release: check-version ## Build the CLI for each system, the images, the chart, SBOMs and checksums into dist/release
	rm -rf $(RELEASE) dist/images
	mkdir -p $(RELEASE)
	$(MAKE) --no-print-directory images DIST=dist VERSION='$(VERSION)'
	for image in dist/images/*; do \
		tar -cf "$(RELEASE)/$${image##*/}_$(VERSION).oci.tar" -C "$$image" . || exit; \
	done
	helm=$$($(FETCH) helm) && "$$helm" package chart --version '$(VERSION:v%=%)' --app-version '$(VERSION)' --destination $(RELEASE)
	syft=$$($(FETCH) syft) && goreleaser=$$($(FETCH) goreleaser) && export SYFT_CHECK_FOR_APP_UPDATE=false && \
	for arch in $(ARCHES); do \
		"$$syft" scan "dir:dist/linux-$$arch" --source-name "vclusterdns-images-$$arch" --source-version '$(VERSION)' \
			--output "spdx-json=$(RELEASE)/images_$(VERSION)_linux_$$arch.spdx.json" || exit; \
	done && \
	PATH="$${syft%/*}:$$PATH" VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' "$$goreleaser" release --snapshot --clean
	mv dist/goreleaser/*.tar.gz dist/goreleaser/*.zip dist/goreleaser/*.spdx.json dist/goreleaser/checksums.txt $(RELEASE)

test-release: release ## Install that release on a real vCluster; needs what test-vcluster needs
	VERSION='$(VERSION)' $(MAKE) --no-print-directory test-vcluster TESTFLAGS='-tags release -run TestARelease'

# Helm wants a semantic version, and an image's tag cannot hold a plus. Say so before the long build.
check-version:
	@printf '%s\n' '$(VERSION)' | grep -Eqx 'v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?' || \
		{ echo "make release wants VERSION=vMAJOR.MINOR.PATCH, such as v0.2.0 or v0.2.0-rc.1, got '$(VERSION)'" >&2; exit 2; }
