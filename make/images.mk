ARCHES ?= amd64 arm64
DIST ?= dist
COMPRESSION ?= 6
IMAGE_PROGRAMS := coredns endpoint-sync route-webhook

.PHONY: images
images: ## Build the OCI images into dist/images with no daemon; PUSH_TO=REGISTRY/PATH also pushes them
	for arch in $(ARCHES); do \
		CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build -trimpath -ldflags '$(LDFLAGS)' \
			-o "$(DIST)/linux-$$arch/" $(addprefix ./cmd/,$(IMAGE_PROGRAMS)) || exit; \
	done
	CGO_ENABLED=0 go run -trimpath ./hack/images -version '$(VERSION)' -out '$(DIST)/images' -push-to '$(PUSH_TO)' -compression '$(COMPRESSION)' \
		$(foreach arch,$(ARCHES),$(foreach program,$(IMAGE_PROGRAMS),'$(DIST)/linux-$(arch)/$(program)'))
