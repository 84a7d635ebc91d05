# What the second release leaves in a vCluster and on its host, all by server-side apply as
# "vclusterdns". It was recorded from that release's binary, with the sources of format2Fixture.
# Users' clusters hold these objects, so never edit this file: a new format gets a new one beside it.
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/source: ns0/billing
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
  name: billing
  namespace: ns0
spec:
  clusterIP: 10.96.0.96
  clusterIPs:
  - 10.96.0.96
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
  - 10.96.0.96
  conditions:
    ready: true
    serving: true
    terminating: false
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: billing
    vcluster.loft.sh/controlled-by: vclusterdns
  name: billing.vclusterdns-ipv4
  namespace: ns0
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: billing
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
  name: billing
  namespace: ns0
subsets:
- addresses:
  - ip: 10.96.0.96
  ports:
  - name: http
    port: 80
    protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/source: ns0/outside
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
  name: outside
  namespace: ns0
spec:
  externalName: www.example.org
  type: ExternalName
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vcluster.loft.sh/object-name: billing
    vcluster.loft.sh/object-namespace: ns0
    vclusterdns/source: ns0/billing
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vcluster.loft.sh/managed-by: vcluster
    vcluster.loft.sh/namespace: ns0
    vclusterdns/vcluster: vcluster
  name: billing-x-ns0-x-vcluster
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
  type: ClusterIP
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.244.7.2
  conditions: {}
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: billing-x-ns0-x-vcluster
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: billing-x-ns0-x-vcluster.vclusterdns-ipv4-52f1b311ab0e
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: billing-x-ns0-x-vcluster
    uid: $UID
ports:
- name: http
  port: 8080
  protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/source: ns0/db
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-db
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
  ipFamilyPolicy: PreferDualStack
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
  - 10.244.7.4
  conditions: {}
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: ns0-db
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-db.vclusterdns-ipv4-af27343a33bb
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: ns0-db
    uid: $UID
ports:
- name: http
  port: 8080
  protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    example.com/internal: "true"
    vclusterdns/annotations: example.com/internal
    vclusterdns/source: ns0/web
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-lb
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
  type: LoadBalancer
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.244.7.3
  conditions: {}
  nodeName: node-1
  targetRef:
    kind: Pod
    name: web-0-x-ns0-x-vcluster
    namespace: vcluster
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: ns0-lb
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-lb.vclusterdns-ipv4-3cb5cb8ca1dd
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: ns0-lb
    uid: $UID
ports:
- name: http
  port: 8080
  protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vclusterdns/source: ns0/web
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-web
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
  type: ClusterIP
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.244.7.3
  conditions: {}
  nodeName: node-1
  targetRef:
    kind: Pod
    name: web-0-x-ns0-x-vcluster
    namespace: vcluster
kind: EndpointSlice
metadata:
  labels:
    endpointslice.kubernetes.io/managed-by: vclusterdns
    kubernetes.io/service-name: ns0-web
    vcluster.loft.sh/controlled-by: vclusterdns
    vclusterdns/vcluster: vcluster
  name: ns0-web.vclusterdns-ipv4-3cb5cb8ca1dd
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: ns0-web
    uid: $UID
ports:
- name: http
  port: 8080
  protocol: TCP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    vcluster.loft.sh/object-name: outside
    vcluster.loft.sh/object-namespace: ns0
    vclusterdns/source: ns0/outside
  labels:
    vcluster.loft.sh/controlled-by: vclusterdns
    vcluster.loft.sh/managed-by: vcluster
    vcluster.loft.sh/namespace: ns0
    vclusterdns/vcluster: vcluster
  name: outside-x-ns0-x-vcluster
  namespace: vcluster
  ownerReferences:
  - apiVersion: v1
    kind: Service
    name: vcluster
    uid: $VCLUSTER_UID
spec:
  externalName: www.example.org
  type: ExternalName
