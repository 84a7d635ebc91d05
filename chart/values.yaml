# Each part is turned on by itself. docs/reference/chart.md describes every key.

# Gives every part its image, as REPOSITORY/NAME:TAG. A part's own `image` or `imagePullSecrets` wins.
images:
  # Where `make images PUSH_TO=...` pushed them, such as registry.example.com/vclusterdns.
  repository: ""
  # Empty is the chart's appVersion.
  tag: ""
  # Secrets in the namespace of each part's pods.
  #   - name: registry
  pullSecrets: []

# A DNS server on the host that resolves the aliases of every vCluster.
# Install it in a namespace that holds no vCluster.
resolver:
  enabled: false
  # The whole reference of the coredns image. Empty takes it from `images`.
  image: ""
  # The host cluster's domain.
  clusterDomain: cluster.local
  # Host namespaces to watch, with a Role in each. Empty watches all, with a ClusterRole.
  namespaces: []
  # The vClusters' own cluster domains, other than cluster.local.
  virtualDomains: []
  # Host namespaces that a vCluster's aliases may lead to. "*" is every vCluster.
  #   - vcluster: team-a/dev
  #     namespaces: [databases]
  allowHost: []
  # Virtual namespaces whose Service names answer on the host. Needs an empty `namespaces`.
  #   - vcluster: team-a/dev
  #     namespaces: [shop]
  expose: []
  # Where every other name is asked, as IP or IP:PORT. Empty is the cluster's DNS.
  upstream: []
  # Seconds for which a client may keep an answer.
  ttl: 5
  service:
    # Fix it, because the host's Corefile and a pod's dnsConfig name the resolver by address.
    clusterIP: ""
  replicas: 2
  resources:
    requests:
      cpu: 100m
      memory: 70Mi
    limits:
      memory: 256Mi
  imagePullSecrets: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# Replicates Services between the host and one vCluster. It runs in that vCluster's host namespace.
endpointSync:
  enabled: false
  # The whole reference of the endpoint-sync image. Empty takes it from `images`.
  image: ""
  # Required: HOST_NS/NAME.
  vcluster: ""
  # Required, unless toHost is set: the list from vcluster.yaml's networking.replicateServices.fromHost.
  # It has no default, because an empty list removes every replica.
  # fromHost:
  #   - from: databases/postgres
  #     to: shop/postgres
  #     routable: false
  # Virtual Services to publish in HOST_NS. Unset, they stay vCluster's job. [] removes those that we made.
  # toHost:
  #   - from: shop/web
  #     to: web
  #     type: LoadBalancer
  #     loadBalancerSourceRanges: [192.0.2.0/24]
  #     annotations: {}
  # The vCluster's address. Empty is https://NAME.HOST_NS.
  virtualServer: ""
  # The Secret in HOST_NS whose key `config` is the vCluster's kubeconfig. Empty is vc-NAME.
  kubeconfigSecret: ""
  # The host cluster's domain.
  clusterDomain: cluster.local
  # The vCluster's own cluster domain, if it has one besides cluster.local.
  virtualDomain: ""
  # Publish a twin's endpoints inside while the vCluster's own are missing.
  rescueEndpoints: false
  replicas: 1
  # A quota in a tenant's namespace may ask for each of these.
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
      # Some nodes offer none. Left out, it would be as high as the limit.
      ephemeral-storage: "0"
    limits:
      cpu: 500m
      memory: 256Mi
      ephemeral-storage: 256Mi
  imagePullSecrets: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# Sends an Ingress or a Gateway route whose backend is an alias to the Service at the chain's end.
# It covers every vCluster of the host, so turn it on in one release.
routes:
  enabled: false
  # The whole reference of the route-webhook image. Empty takes it from `images`.
  image: ""
  # The host cluster's domain.
  clusterDomain: cluster.local
  # The vClusters' own cluster domains, other than cluster.local.
  virtualDomains: []
  # A label selector of the host namespaces whose routes are rewritten. Empty selects all.
  namespaceSelector: {}
  # The kinds of route that are rewritten. Leave out one that vCluster syncs both ways.
  kinds: [Ingress, HTTPRoute, TLSRoute]
  # true follows an alias into another virtual namespace with no grant. Whoever may write in one namespace
  # of a vCluster can then publish the Services of all.
  crossNamespace: false
  # The port on which the API server reaches the pods, and that of their probes and metrics.
  port: 9443
  metricsPort: 8080
  # For an API server that can reach nodes, but not pods.
  hostNetwork: false
  replicas: 2
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
    limits:
      memory: 256Mi
  imagePullSecrets: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# Refuses to delete a twin on the host, since vCluster would delete the virtual Service too.
# It covers every vCluster of the host, so turn it on in one release.
deleteProtection:
  enabled: false
  # Kubernetes user names that may delete twins, besides syncers and Kubernetes' own controllers.
  allowedUsers: []

# A NetworkPolicy for the pods of each part that is on.
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may query the resolver. Empty admits everyone.
  dnsFrom: []
  # NetworkPolicy peers that may read metrics. Empty admits everyone.
  metricsFrom: []
  # Egress rules besides DNS on port 53 and API servers on ports 443, 6443 and 8443.
  extraEgress: []

# A PodMonitor for the pods of each part that is on. It needs the Prometheus Operator.
podMonitor:
  enabled: false
  # Labels by which your Prometheus selects PodMonitors.
  labels: {}
  # Also scrape the DNS pods of every vCluster of the host. Turn it on in one release.
  vclusters: false

# Alerts for every part and every vCluster of the host, so turn it on in one release.
prometheusRule:
  enabled: false
  # Labels by which your Prometheus selects PrometheusRules.
  labels: {}
  # Where your team reads this page. Each alert links to its section.
  runbookUrl: docs/guides/monitor.md

# A ConfigMap with the Grafana dashboard.
dashboard:
  enabled: false
  # Labels by which Grafana's sidecar finds it.
  labels:
    grafana_dashboard: "1"
