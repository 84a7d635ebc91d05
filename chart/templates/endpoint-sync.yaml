{{- if .Values.endpointSync.enabled }}
{{- $values := .Values.endpointSync }}
{{- include "vclusterdns.endpointSync.check" $values }}
{{- $part := dict "root" . "component" "endpoint-sync" "values" $values }}
{{- $name := include "vclusterdns.endpointSync.name" $values }}
{{- /* A pod can mount the vCluster's Secret only in the vCluster's own namespace. */}}
{{- $namespace := dir $values.vcluster }}
{{- $vcluster := base $values.vcluster }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
data:
  config.yaml: |
    networking:
      replicateServices:
        {{- pick $values "fromHost" "toHost" | toYaml | nindent 8 }}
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
  selector:
    {{- include "vclusterdns.selector" $part | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "vclusterdns.podLabels" $part | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "vclusterdns.podSpec" $part | nindent 6 }}
      containers:
        - name: endpoint-sync
          image: {{ include "vclusterdns.image" (dict "root" . "key" "endpointSync" "name" "endpoint-sync") | quote }}
          args:
            - --config=/etc/endpoint-sync/config/config.yaml
            - --vcluster={{ $values.vcluster }}
            - --virtual-kubeconfig=/etc/endpoint-sync/vcluster/config
            {{- /* The vCluster's certificate covers this name, but not the forms with .svc. */}}
            - --virtual-server={{ $values.virtualServer | default (printf "https://%s.%s" $vcluster $namespace) }}
            - --leader-elect
            {{- if $values.rescueEndpoints }}
            - --rescue-endpoints
            {{- end }}
            {{- if kindIs "slice" $values.toHost }}
            - --to-host
            {{- end }}
            {{- if ne $values.clusterDomain "cluster.local" }}
            - --host-domain={{ $values.clusterDomain }}
            {{- end }}
            {{- with $values.virtualDomain }}
            - --virtual-domain={{ . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- $values.resources | default dict | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- /* Whole folders, not subPath, so that the kubelet brings in changes. */}}
          volumeMounts:
            - {name: config, mountPath: /etc/endpoint-sync/config, readOnly: true}
            - {name: vcluster, mountPath: /etc/endpoint-sync/vcluster, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        - name: vcluster
          secret:
            secretName: {{ $values.kubeconfigSecret | default (printf "vc-%s" $vcluster) | quote }}
            items:
              - {key: config, path: config}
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
    {{- $metrics := list (dict "protocol" "TCP" "port" 8080) }}
    {{- include "vclusterdns.ingressRule" (dict "peers" .Values.networkPolicy.metricsFrom "ports" $metrics) | nindent 4 }}
  egress:
    {{- include "vclusterdns.egressRules" $part | nindent 4 }}
{{- end }}
{{- end }}
