{{- if .Values.endpointSync.enabled }}
{{- $values := .Values.endpointSync }}
{{- include "vclusterdns.endpointSync.check" $values }}
{{- $part := dict "root" . "component" "endpoint-sync" }}
{{- $home := dir $values.vcluster }}
{{- $account := dict "name" (include "vclusterdns.endpointSync.name" $values) "namespace" $home }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account.name }}
  namespace: {{ quote $home }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}

{{- $namespaces := list $home }}
{{- range $values.fromHost }}
{{- $namespaces = append $namespaces (ternary (dir .from) $home (contains "/" .from)) }}
{{- end }}

{{- /* Several vClusters may replicate from one namespace, each with a role of its own. */}}
{{- $name := printf "vclusterdns:endpoint-sync:%s:%s" $home (base $values.vcluster) }}
{{- range $namespace := uniq $namespaces }}
{{- $rules := include (ternary "vclusterdns.endpointSync.hostRules" "vclusterdns.rules.watchServices" (eq $namespace $home)) $values | fromYamlArray }}
{{- include "vclusterdns.grant" (dict "part" $part "name" $name "account" $account "rules" $rules "namespace" $namespace) }}
{{- end }}
{{- end }}
