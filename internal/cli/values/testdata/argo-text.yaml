# The dev vCluster, with what it needs.
apiVersion: v1
kind: Namespace
metadata:   {name: team-a}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: dev
spec:
  sources:
  - repoURL: https://git.example.com/fleet.git
    path: tenants/dev
  - repoURL: https://charts.example.com
    chart: vcluster
    helm:
      values: | # reviewed by the platform team
          # Pods search this domain.
          networking:
            advanced:
              clusterDomain: "shop.internal"

            resolveDNS:
            - hostname: db.example
              target: {ip: 192.0.2.9}
      releaseName: dev
  destination:
    namespace: team-a
