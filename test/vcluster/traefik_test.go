package vcluster

import (
	"context"
	"sync"

	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

const (
	traefikImage = node.Registry + "/lab/traefik:1"
	traefikAddr  = "10.96.0.80"
)

var pushTraefik = sync.OnceValue(func() error {
	return node.Push(context.Background(), traefikImage, "/traefik", map[string]string{"/traefik": "traefik"})
})

const traefikObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: edge}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: edge}]
---
apiVersion: v1
kind: Service
metadata: {namespace: edge, name: traefik}
spec: {clusterIP: ` + traefikAddr + `, selector: {app: traefik}, ports: [{port: 80, targetPort: 8000}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: edge, name: traefik}
spec:
  selector: {matchLabels: {app: traefik}}
  template:
    metadata: {labels: {app: traefik}}
    spec:
      containers:
        - name: traefik
          image: ` + traefikImage + `
          args:
            - --entrypoints.web.address=:8000
            - --providers.kubernetesingress
            - --providers.providersthrottleduration=100ms
            - --global.checknewversion=false
            - --global.sendanonymoususage=false
          readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
`

const traefikGatewayClass = `---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: traefik}
spec: {controllerName: traefik.io/gateway-controller}
`
