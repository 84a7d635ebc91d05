{{/* Takes the root. Not empty if lookup reaches a cluster, as it does not under `helm template`. */}}
{{- define "vclusterdns.seesCluster" -}}
{{- if or (lookup "v1" "Namespace" "" .Release.Namespace) (lookup "v1" "Namespace" "" "kube-system") }}true{{ end }}
{{- end }}

{{/* Takes `root` and `namespace`. Not empty if the namespace is known to be gone, or going. */}}
{{- define "vclusterdns.namespaceIsMissing" -}}
{{- /* Helm creates the release's own only after it has rendered the chart. */}}
{{- if and .namespace (ne .namespace .root.Release.Namespace) }}
{{- with lookup "v1" "Namespace" "" .namespace }}
{{- if .metadata.deletionTimestamp }}true{{ end }}
{{- else }}
{{- include "vclusterdns.seesCluster" .root }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root. Not empty if the release's namespace is known to hold a vCluster. */}}
{{- define "vclusterdns.sharesNamespace" -}}
{{- if and .Values.endpointSync.enabled (eq .Release.Namespace (dir (.Values.endpointSync.vcluster | default ""))) }}true{{ end }}
{{- range (lookup "v1" "Service" .Release.Namespace "").items }}
{{- if hasKey (.metadata.labels | default dict) "vcluster.loft.sh/service" }}true{{ end }}
{{- end }}
{{- end }}

{{/*
A role and its binding. Takes `part`, `name`, `rules`, `account` (name and namespace), and
`namespace`, which is empty for the whole cluster. A missing namespace gets none, so that it does
not fail the whole release; the programs do without it until an upgrade finds it back.
*/}}
{{- define "vclusterdns.grant" }}
{{- if not (include "vclusterdns.namespaceIsMissing" (dict "root" .part.root "namespace" .namespace)) }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "vclusterdns.labels" .part | fromYaml) }}
{{- with .namespace }}
{{- $_ := set $metadata "namespace" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account.name | quote }}
    namespace: {{ .account.namespace | quote }}
{{- end }}
{{- end }}

{{/* Takes the root. The namespaces that got no Role, each after a space. */}}
{{- define "vclusterdns.missingNamespaces" -}}
{{- $wanted := ternary .Values.resolver.namespaces list .Values.resolver.enabled }}
{{- if .Values.endpointSync.enabled }}
{{- range .Values.endpointSync.fromHost }}
{{- $wanted = append $wanted (ternary (dir .from) "" (contains "/" .from)) }}
{{- end }}
{{- end }}
{{- range uniq $wanted }}
{{- if include "vclusterdns.namespaceIsMissing" (dict "root" $ "namespace" .) }} {{ . }}{{ end }}
{{- end }}
{{- end }}

{{- define "vclusterdns.rules.watchServices" -}}
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
{{- end }}

{{- define "vclusterdns.rules.watchNamespaces" -}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
{{- end }}

{{/* Takes the Lease's name. RBAC cannot limit `create` to a name. */}}
{{- define "vclusterdns.rules.lead" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote . }}]
  verbs: [get, update]
{{- end }}
