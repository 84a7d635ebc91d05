# The shop team's vCluster.
sync:
  toHost:
    ingresses: {enabled: true}   # served by the host's controller

controlPlane:
  advanced:
    defaultImageRegistry: "registry.example.com"
  coredns:
    deployment:
      image: dns/coredns:v1
      replicas: 2
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              k8s-app: vcluster-kube-dns
    overwriteConfig: |
      # `vclusterdns values` keeps this Corefile in step with the DNS settings in vcluster.yaml.
      .:1053 {
          errors
          health {
              lameduck 5s
          }
          ready
          rewrite name regex .*\.nodes\.vcluster\.com kubernetes.default.svc.cluster.local
          vclusterdns shop.internal cluster.local in-addr.arpa ip6.arpa {
              inside team/dev
              pods insecure
              fallthrough cluster.local in-addr.arpa ip6.arpa
              host_dns 10.96.0.10
              # The database stays on the host.
              map service shop/db host-service prod/postgres
              # until the move ends
              map hostname *.old.example hostname *.new.example
          }
          hosts /etc/coredns/NodeHosts {
              ttl 60
              reload 15s
              fallthrough
          }
          prometheus :9153
          forward . 10.96.0.10
          cache 30
          loop
          reload
          loadbalance
      }

      import /etc/coredns/custom/*.server

networking:
  advanced:
    clusterDomain: shop.internal
    fallbackHostCluster: true
  replicateServices:
    fromHost:
    - from: prod/billing   # owned by finance
      to: shared/billing

policies:
  networkPolicy:
    enabled: false
