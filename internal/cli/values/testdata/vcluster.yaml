# The shop team's vCluster.
sync:
  toHost:
    ingresses: {enabled: true}   # served by the host's controller

controlPlane:
  advanced:
    defaultImageRegistry: "registry.example.com"

networking:
  advanced:
    clusterDomain: shop.internal
    fallbackHostCluster: true
  replicateServices:
    fromHost:
    - from: prod/billing   # owned by finance
      to: shared/billing
  resolveDNS:
    # The database stays on the host.
    - service: shop/db
      target:
        hostService: prod/postgres
    - hostname: "*.old.example"
      target: {hostname: "*.new.example"} # until the move ends

policies:
  networkPolicy:
    enabled: false
