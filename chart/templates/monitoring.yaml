{{- $labels := include "vclusterdns.labels" (dict "root" . "component" "monitoring") | fromYaml }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace }}
{{- /* After an upgrade with --reuse-values, a key that the earlier chart lacked is absent. */}}
{{- $podMonitor := .Values.podMonitor }}
{{- $rule := .Values.prometheusRule }}
{{- $dashboard := .Values.dashboard }}

{{- if and $podMonitor.vclusters (not $podMonitor.enabled) }}
{{- fail "podMonitor.vclusters has no effect without podMonitor.enabled" }}
{{- end }}
{{- if $podMonitor.enabled }}
{{- $namespaces := list .Release.Namespace }}
{{- if .Values.endpointSync.enabled }}
{{- $namespaces = append $namespaces (dir .Values.endpointSync.vcluster) | uniq }}
{{- end }}
{{- $monitorLabels := merge (dict) ($podMonitor.labels | default dict) $labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge (dict "labels" $monitorLabels) $metadata | toYaml | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: {{ toJson $namespaces }}
  selector:
    matchLabels:
      app.kubernetes.io/name: vclusterdns
      app.kubernetes.io/instance: {{ quote .Release.Name }}
    matchExpressions:
      - {key: vcluster.loft.sh/managed-by, operator: DoesNotExist}
  podMetricsEndpoints:
    - port: metrics
{{- if $podMonitor.vclusters }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge (dict "name" (printf "%s-vclusters" .Release.Name) "labels" $monitorLabels) $metadata | toYaml | nindent 2 }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      k8s-app: vcluster-kube-dns
      vcluster.loft.sh/namespace: kube-system
    matchExpressions:
      - {key: vcluster.loft.sh/managed-by, operator: Exists}
  {{- /* A tenant decides what these pods serve. */}}
  sampleLimit: 5000
  podMetricsEndpoints:
    {{- /* vCluster's DNS pod declares no port. */}}
    - relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_container_name], regex: coredns, action: keep}
        - {sourceLabels: [__meta_kubernetes_pod_ip], regex: "([0-9.]+)", replacement: "$1:9153", targetLabel: __address__}
        - {sourceLabels: [__meta_kubernetes_pod_ip], regex: "(.*:.*)", replacement: "[$1]:9153", targetLabel: __address__}
      metricRelabelings:
        - {sourceLabels: [__name__], regex: "(coredns|go|process)_.*", action: keep}
{{- end }}
{{- end }}

{{- if $rule.enabled }}
{{- $page := "docs/guides/monitor.md" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (dict "labels" (merge (dict) ($rule.labels | default dict) $labels)) $metadata | toYaml | nindent 2 }}
spec:
  {{- $file := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- range $group := $file.groups }}
  {{- range $group.rules }}
  {{- $_ := set .annotations "runbook_url" (replace $page $rule.runbookUrl .annotations.runbook_url) }}
  {{- end }}
  {{- end }}
  {{- toYaml $file | nindent 2 }}
{{- end }}

{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" (printf "%s-dashboard" .Release.Name) "labels" (merge (dict) ($dashboard.labels | default dict) $labels)) $metadata | toYaml | nindent 2 }}
data:
  vclusterdns.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
