# Applied inside the vCluster.
apiVersion: v1
kind: Namespace
metadata: {name: a}
---
apiVersion: v1
kind: Namespace
metadata: {name: b}
---
apiVersion: v1
kind: Service
metadata: {namespace: a, name: svc-a}
spec:
  clusterIP: 10.96.235.165
  ports: [{name: http, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {namespace: b, name: svc-b}
spec:
  type: ExternalName
  externalName: svc-a.a.svc.cluster.local
---
apiVersion: v1
kind: Service
metadata: {namespace: b, name: translated}
spec:
  type: ExternalName
  externalName: svc-a-x-a-x-vcluster.vcluster.svc.cluster.local
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {namespace: b, name: shop}
spec:
  defaultBackend:
    service: {name: svc-b, port: {number: 80}}
