{{- if .Values.resolver.enabled }}
{{- include "vclusterdns.resolver.check" . }}
{{- $values := .Values.resolver }}
{{- $part := dict "root" . "component" "resolver" "values" $values }}
{{- $name := include "vclusterdns.resolver.name" . }}
{{- $corefile := include "vclusterdns.resolver.corefile" $values }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
data:
  Corefile: |
    {{- $corefile | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  replicas: {{ int $values.replicas }}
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
        {{- include "vclusterdns.resolver.ownLabel" . | nindent 8 }}
      annotations:
        {{- /* A new Corefile is a rollout, not a reload, so that it meets one pod first. */}}
        {{- merge (dict "checksum/corefile" (sha256sum $corefile)) ($values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- /* The default upstream is this pod's resolv.conf, which has to name the cluster's DNS. */}}
      dnsPolicy: ClusterFirst
      {{- include "vclusterdns.podSpec" $part | nindent 6 }}
      containers:
        - name: coredns
          image: {{ include "vclusterdns.image" (dict "root" . "key" "resolver" "name" "coredns") | quote }}
          args: [-conf, /etc/coredns/Corefile]
          ports:
            - {name: dns, containerPort: 1053, protocol: UDP}
            - {name: dns-tcp, containerPort: 1053, protocol: TCP}
            - {name: metrics, containerPort: 9153, protocol: TCP}
          livenessProbe:
            httpGet: {path: /health, port: 8080}
            initialDelaySeconds: 60
            timeoutSeconds: 5
            failureThreshold: 5
          {{- /* A forwarder's UDP sockets stay pinned to a pod until this fails, so it must fail well within lameduck. */}}
          readinessProbe:
            httpGet: {path: /ready, port: 8181}
            periodSeconds: 1
            timeoutSeconds: 2
          resources:
            {{- $values.resources | default dict | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/coredns, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  {{- with $values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "vclusterdns.selectorLabels" $part | nindent 4 }}
    {{- include "vclusterdns.resolver.ownLabel" . | nindent 4 }}
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
    - {name: metrics, port: 9153, targetPort: metrics, protocol: TCP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    {{- include "vclusterdns.selector" $part | nindent 4 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  podSelector:
    {{- include "vclusterdns.selector" $part | nindent 4 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- $dns := list (dict "protocol" "UDP" "port" 1053) (dict "protocol" "TCP" "port" 1053) }}
    {{- include "vclusterdns.ingressRule" (dict "peers" .Values.networkPolicy.dnsFrom "ports" $dns) | nindent 4 }}
    {{- $metrics := list (dict "protocol" "TCP" "port" 9153) }}
    {{- include "vclusterdns.ingressRule" (dict "peers" .Values.networkPolicy.metricsFrom "ports" $metrics) | nindent 4 }}
  egress:
    {{- include "vclusterdns.egressRules" $part | nindent 4 }}
    {{- range $values.upstream }}
    {{- if regexMatch `^([0-9.]+|\[.*\]):[0-9]+$` . }}
    {{- $port := splitList ":" . | last }}
    - ports:
        - {protocol: UDP, port: {{ $port }}}
        - {protocol: TCP, port: {{ $port }}}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
