# docker buildx build --target coredns --platform linux/amd64,linux/arm64 --build-arg VERSION=v0.1.0 .
# `make images` builds the same images without a daemon: keep hack/images in step.

ARG GO_IMAGE=docker.io/library/golang:1.26

# Compile on the builder's own architecture: Go cross-compiles far faster than an emulator runs.
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
RUN command -v setcap || (apt-get update && apt-get install -y --no-install-recommends libcap2-bin)
WORKDIR /src
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=linux GOARCH=${TARGETARCH} go build -trimpath \
    -ldflags "-s -w -X github.com/vclusterdns/vclusterdns/internal/version.stamp=${VERSION}" \
    -o /out/ ./cmd/coredns ./cmd/endpoint-sync ./cmd/route-webhook
# Kubernetes sets no ambient capabilities, so a non-root process can bind port 53 only by this.
# It is not marked effective: the program raises it, and so also starts where it is not granted.
RUN setcap cap_net_bind_service=+p /out/coredns

FROM scratch AS base
ARG VERSION=dev
LABEL org.opencontainers.image.version=${VERSION}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
# Numeric, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
WORKDIR /

FROM base AS endpoint-sync
LABEL org.opencontainers.image.title="vclusterdns endpoint-sync"
COPY --from=build /out/endpoint-sync /endpoint-sync
EXPOSE 8080/tcp
ENTRYPOINT ["/endpoint-sync"]

FROM base AS route-webhook
LABEL org.opencontainers.image.title="vclusterdns route-webhook"
COPY --from=build /out/route-webhook /route-webhook
EXPOSE 8080/tcp 9443/tcp
ENTRYPOINT ["/route-webhook"]

FROM base AS vcluster-coredns
LABEL org.opencontainers.image.title="vclusterdns vcluster-coredns"
COPY --from=build /out/coredns /coredns
EXPOSE 1053/tcp 1053/udp
ENTRYPOINT ["/coredns", "-drop-in"]

FROM base AS coredns
LABEL org.opencontainers.image.title="vclusterdns coredns"
COPY --from=build /out/coredns /coredns
EXPOSE 53/tcp 53/udp
ENTRYPOINT ["/coredns"]
