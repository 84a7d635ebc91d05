{{- if .Values.routes.enabled }}
{{- $values := .Values.routes }}
{{- $part := dict "root" . "component" "route-webhook" "values" $values }}
{{- /* One name for the cluster: a second webhook would take the first one's backends for vCluster's. */}}
{{- $name := "vclusterdns-route-webhook" }}
{{- $namespace := .Release.Namespace }}
{{- $port := int $values.port }}
{{- $metricsPort := int $values.metricsPort }}
{{- if eq $port $metricsPort }}
{{- fail (printf "routes.port and routes.metricsPort are both %d: give them different ports" $port) }}
{{- end }}
{{- $allKinds := list "Ingress" "HTTPRoute" "TLSRoute" }}
{{- $kinds := $values.kinds }}
{{- $groups := list }}
{{- if has "Ingress" $kinds }}
{{- $groups = append $groups (dict "apiGroups" (list "networking.k8s.io") "resources" (list "ingresses")) }}
{{- end }}
{{- $gatewayResources := list }}
{{- range without $kinds "Ingress" }}
{{- $gatewayResources = append $gatewayResources (printf "%ss" (lower .)) }}
{{- end }}
{{- with $gatewayResources }}
{{- $groups = append $groups (dict "apiGroups" (list "gateway.networking.k8s.io") "resources" .) }}
{{- end }}
{{- /* The API server gets the selector as an object, and the controller as text, like kubectl's. */}}
{{- $terms := list }}
{{- range $key, $value := $values.namespaceSelector.matchLabels }}
{{- $terms = append $terms (printf "%s=%s" $key $value) }}
{{- end }}
{{- range $values.namespaceSelector.matchExpressions }}
{{- if ne (has .operator (list "In" "NotIn")) (not (empty .values)) }}
{{- fail (printf "routes.namespaceSelector, key %q: In and NotIn need values, and Exists and DoesNotExist take none" .key) }}
{{- else if .values }}
{{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) }}
{{- else }}
{{- $terms = append $terms (printf "%s%s" (ternary "" "!" (eq .operator "Exists")) .key) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}

{{- $account := dict "name" $name "namespace" $namespace }}
{{- $own := list "list" "watch" "update" }}
{{- $cluster := include "vclusterdns.rules.watchServices" . | fromYamlArray }}
{{- range $groups }}
{{- $cluster = append $cluster (merge (dict "verbs" (list "list" "watch" "patch")) .) }}
{{- end }}
{{- $configuration := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "mutatingwebhookconfigurations") }}
{{- $cluster = append $cluster (merge (dict "resourceNames" (list $name) "verbs" $own) $configuration) }}
{{- if $terms }}
{{- $cluster = append $cluster (dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "list" "watch")) }}
{{- end }}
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
  replicas: {{ int $values.replicas }}
  strategy:
    rollingUpdate:
      {{- if $values.hostNetwork }}
      {{- /* A new pod may need the ports that an old one holds. */}}
      maxUnavailable: 1
      maxSurge: 0
      {{- else }}
      maxUnavailable: 0
      maxSurge: 1
      {{- end }}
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
      {{- if $values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "vclusterdns.podSpec" $part | nindent 6 }}
      containers:
        - name: route-webhook
          image: {{ include "vclusterdns.image" (dict "root" . "key" "routes" "name" "route-webhook") | quote }}
          args:
            - --service={{ $namespace }}/{{ $name }}
            - --cluster-domain={{ $values.clusterDomain }}
            {{- range $values.virtualDomains }}
            - --virtual-domain={{ . }}
            {{- end }}
            {{- if ne (len $kinds) (len $allKinds) }}
            - --kinds={{ join "," $kinds }}
            {{- end }}
            {{- with $terms }}
            - {{ printf "--namespace-selector=%s" (join "," .) | quote }}
            {{- end }}
            {{- if $values.crossNamespace }}
            - --cross-namespace=true
            {{- end }}
            {{- if ne $port 9443 }}
            - --webhook-listen=:{{ $port }}
            {{- end }}
            {{- if ne $metricsPort 8080 }}
            - --listen=:{{ $metricsPort }}
            {{- end }}
            - --lameduck=5s
          ports:
            - {name: webhook, containerPort: {{ $port }}, protocol: TCP}
            - {name: metrics, containerPort: {{ $metricsPort }}, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $metricsPort }}}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $metricsPort }}}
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
    {{- if $terms }}
    namespaceSelector:
      {{- toYaml $values.namespaceSelector | nindent 6 }}
    {{- end }}
    rules:
      {{- range $groups }}
      - apiGroups: {{ toJson .apiGroups }}
        apiVersions: [v1]
        resources: {{ toJson .resources }}
        operations: [CREATE, UPDATE]
        scope: Namespaced
      {{- end }}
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
    {{- include "vclusterdns.ingressRule" (dict "ports" (list (dict "protocol" "TCP" "port" $port))) | nindent 4 }}
    {{- $metrics := list (dict "protocol" "TCP" "port" $metricsPort) }}
    {{- include "vclusterdns.ingressRule" (dict "peers" .Values.networkPolicy.metricsFrom "ports" $metrics) | nindent 4 }}
  egress:
    {{- include "vclusterdns.egressRules" $part | nindent 4 }}
{{- end }}
{{- end }}
