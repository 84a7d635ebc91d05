# Applied on the host.
apiVersion: v1
kind: Namespace
metadata: {name: example}
---
apiVersion: v1
kind: Service
metadata: {namespace: example, name: source-service}
spec:
  type: LoadBalancer
  clusterIP: 10.96.2.2
  selector: {app: source}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Pod
metadata:
  namespace: example
  name: source
  labels: {app: source}
  annotations: {lab.vclusterdns.test/ips: 10.245.0.2}
spec:
  containers: [{name: main, image: example.invalid/app}]
