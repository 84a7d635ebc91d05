# What the fourth release leaves in a vCluster and on its host, all by server-side apply as
# "vclusterdns". It was recorded from that release's binary, with the sources of format3Fixture.
# Users' clusters hold these objects, so never edit this file: a new format gets a new one beside it.
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/source: ns0/ledger
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
  name: ledger
  namespace: ns0
spec:
  clusterIP: None
  clusterIPs:
  - None
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 8080
  type: ClusterIP
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.96.0.97
  conditions:
    ready: true
    serving: true
    terminating: false
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: ledger
    vcluster.loft.sh/controlled-by: vclusterdns
  name: ledger.vclusterdns-ipv4
  namespace: ns0
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: ledger
    uid: $UID
ports:
- name: http
  port: 80
  protocol: TCP
---
apiVersion: v1
kind: Endpoints
metadata:
  labels:
    endpointslice.kubernetes.io/skip-mirror: "true"
    vcluster.loft.sh/controlled-by: vclusterdns
  name: ledger
  namespace: ns0
subsets:
- addresses:
  - ip: 10.96.0.97
  ports:
  - name: http
    port: 80
    protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/source: ns0/moving
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
  name: moving
  namespace: ns0
spec:
  clusterIP: 10.96.0.99
  clusterIPs:
  - 10.96.0.99
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 8080
  type: ClusterIP
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.96.0.99
  conditions:
    ready: true
    serving: true
    terminating: false
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: moving
    vcluster.loft.sh/controlled-by: vclusterdns
  name: moving.vclusterdns-ipv4
  namespace: ns0
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: moving
    uid: $UID
ports:
- name: http
  port: 80
  protocol: TCP
---
apiVersion: v1
kind: Endpoints
metadata:
  labels:
    endpointslice.kubernetes.io/skip-mirror: "true"
    vcluster.loft.sh/controlled-by: vclusterdns
  name: moving
  namespace: ns0
subsets:
- addresses:
  - ip: 10.96.0.99
  ports:
  - name: http
    port: 80
    protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/degraded: 'AddressRefused: the replica is headless, because the vCluster
      refused ClusterIP 10.96.0.98: Service "refused" is invalid: spec.clusterIPs:
      Invalid value: ["10.96.0.98"]: failed to allocate IP 10.96.0.98: provided IP
      is already allocated'
    vclusterdns/refused: ClusterIP 10.96.0.98
    vclusterdns/retry: soon
    vclusterdns/source: ns0/refused
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
  name: refused
  namespace: ns0
spec:
  clusterIP: None
  clusterIPs:
  - None
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 8080
  type: ClusterIP
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.96.0.98
  conditions:
    ready: true
    serving: true
    terminating: false
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: refused
    vcluster.loft.sh/controlled-by: vclusterdns
  name: refused.vclusterdns-ipv4
  namespace: ns0
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: refused
    uid: $UID
ports:
- name: http
  port: 80
  protocol: TCP
---
apiVersion: v1
kind: Endpoints
metadata:
  labels:
    endpointslice.kubernetes.io/skip-mirror: "true"
    vcluster.loft.sh/controlled-by: vclusterdns
  name: refused
  namespace: ns0
subsets:
- addresses:
  - ip: 10.96.0.98
  ports:
  - name: http
    port: 80
    protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vcluster.loft.sh/object-name: ledger
    vcluster.loft.sh/object-namespace: ns0
    vclusterdns/source: ns0/ledger
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vcluster.loft.sh/managed-by: vcluster
    vcluster.loft.sh/namespace: ns0
    vclusterdns/vcluster: vcluster
  name: ledger-x-ns0-x-vcluster
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: vcluster
    uid: $VCLUSTER_UID
spec:
  clusterIP: None
  clusterIPs:
  - None
  ipFamilies:
  - IPv4
  - IPv6
  ipFamilyPolicy: RequireDualStack
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 8080
  type: ClusterIP
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.96.0.97
  conditions:
    ready: true
    serving: true
    terminating: false
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: ledger-x-ns0-x-vcluster
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ledger-x-ns0-x-vcluster.vclusterdns-ipv4
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: ledger-x-ns0-x-vcluster
    uid: $UID
ports:
- name: http
  port: 80
  protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    example.com/internal: "true"
    vclusterdns/annotations: example.com/internal
    vclusterdns/source: ns0/app
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-app
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: vcluster
    uid: $VCLUSTER_UID
spec:
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 8080
  selector:
    app: app
    vcluster.loft.sh/managed-by: vcluster
    vcluster.loft.sh/namespace: ns0
  type: LoadBalancer
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/source: ns0/members
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-members
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: vcluster
    uid: $VCLUSTER_UID
spec:
  clusterIP: None
  clusterIPs:
  - None
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 8080
  selector:
    app: app
    vcluster.loft.sh/managed-by: vcluster
    vcluster.loft.sh/namespace: ns0
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/source: ns0/app
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-stuck
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: vcluster
    uid: $VCLUSTER_UID
spec:
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: 8080
  selector:
    app: app
    vcluster.loft.sh/managed-by: vcluster
    vcluster.loft.sh/namespace: ns0
  type: NodePort
