{{- if (.Values.routes).enabled }}
{{- $values := .Values.routes }}
{{- $part := dict "root" . "component" "route-webhook" "values" $values }}
{{- /* One name for the cluster: a second webhook would take the first one's backends for vCluster's. */}}
{{- $name := "vclusterdns-route-webhook" }}
{{- $namespace := .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}

{{- $account := dict "name" $name "namespace" $namespace }}
{{- $follow := list "list" "watch" "patch" }}
{{- $own := list "list" "watch" "update" }}
{{- $cluster := concat (include "vclusterdns.rules.watchServices" . | fromYamlArray) (list
  (dict "apiGroups" (list "networking.k8s.io") "resources" (list "ingresses") "verbs" $follow)
  (dict "apiGroups" (list "gateway.networking.k8s.io") "resources" (list "httproutes" "tlsroutes") "verbs" $follow)
  (dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "mutatingwebhookconfigurations") "resourceNames" (list $name) "verbs" $own)) }}
{{- $local := list (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $name) "verbs" $own) }}
{{- include "vclusterdns.grant" (dict "part" $part "name" $name "account" $account "rules" $cluster "namespace" "") }}
{{- include "vclusterdns.grant" (dict "part" $part "name" $name "account" $account "rules" $local "namespace" $namespace) }}
---
# route-webhook fills it. With no `data` here, an upgrade leaves the certificate alone.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  {{- /* `helm upgrade --reuse-values` from a release without this part brings none of its defaults. */}}
  replicas: {{ dig "replicas" 2 $values | int }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    {{- include "vclusterdns.selector" $part | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "vclusterdns.podLabels" $part | nindent 8 }}
        vcluster.loft.sh/controlled-by: vclusterdns
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "vclusterdns.podSpec" $part | nindent 6 }}
      containers:
        - name: route-webhook
          image: {{ include "vclusterdns.image" (dict "root" . "key" "routes" "name" "route-webhook") | quote }}
          args:
            - --service={{ $namespace }}/{{ $name }}
            - --cluster-domain={{ $values.clusterDomain | default "cluster.local" }}
            {{- range $values.virtualDomains }}
            - --virtual-domain={{ . }}
            {{- end }}
            - --lameduck=5s
          ports:
            - {name: webhook, containerPort: 9443, protocol: TCP}
            - {name: metrics, containerPort: 8080, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            {{- $values.resources | default dict | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  selector:
    {{- include "vclusterdns.selectorLabels" $part | nindent 4 }}
    {{- /* A tenant's pod can wear the labels above, but not this one. */}}
    vcluster.loft.sh/controlled-by: vclusterdns
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    {{- include "vclusterdns.selector" $part | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
webhooks:
  - name: route-webhook.vclusterdns.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    {{- /* Without us, a route syncs as vCluster wrote it. */}}
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- /* A second call would take our own backends for vCluster's. */}}
    reinvocationPolicy: Never
    clientConfig:
      service: {namespace: {{ quote $namespace }}, name: {{ $name }}, path: /routes}
    objectSelector:
      matchExpressions:
        - {key: vcluster.loft.sh/managed-by, operator: Exists}
    rules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [ingresses]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [gateway.networking.k8s.io]
        apiVersions: [v1]
        resources: [httproutes, tlsroutes]
        operations: [CREATE, UPDATE]
        scope: Namespaced
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  podSelector:
    {{- include "vclusterdns.selector" $part | nindent 4 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- /* An API server has no labels to select it by. */}}
    {{- include "vclusterdns.ingressRule" (dict "ports" (list (dict "protocol" "TCP" "port" 9443))) | nindent 4 }}
    {{- $metrics := list (dict "protocol" "TCP" "port" 8080) }}
    {{- include "vclusterdns.ingressRule" (dict "peers" .Values.networkPolicy.metricsFrom "ports" $metrics) | nindent 4 }}
  egress:
    {{- include "vclusterdns.egressRules" $part | nindent 4 }}
{{- end }}
{{- end }}
