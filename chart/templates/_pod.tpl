{{/* Each template here takes a dict of `root`, `component` and, for a pod, its `values`. */}}

{{- define "vclusterdns.selectorLabels" -}}
app.kubernetes.io/name: vclusterdns
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "vclusterdns.labels" -}}
{{ include "vclusterdns.selectorLabels" . }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/*
vCluster copies a tenant's pod labels to the host, so a tenant could wear ours and gain our
NetworkPolicy. It cannot shed vCluster's own label.
*/}}
{{- define "vclusterdns.selector" -}}
matchLabels:
  {{- include "vclusterdns.selectorLabels" . | nindent 2 }}
matchExpressions:
  - key: vcluster.loft.sh/managed-by
    operator: DoesNotExist
{{- end }}

{{- define "vclusterdns.podLabels" -}}
{{- $own := include "vclusterdns.selectorLabels" . | fromYaml }}
{{- range $key, $_ := .values.podLabels }}
{{- if or (hasKey $own $key) (eq $key "vcluster.loft.sh/managed-by") }}
{{- fail (printf "podLabels of the %s cannot set %s: its Deployment selects pods by that label" $.component $key) }}
{{- end }}
{{- end }}
{{- merge $own (.values.podLabels | default dict) | toYaml }}
{{- end }}

{{/* The image of a part. Takes `root`, the part's `key` in the values, and the image's `name`. */}}
{{- define "vclusterdns.image" -}}
{{- $own := (get .root.Values .key).image }}
{{- $images := .root.Values.images }}
{{- if $own }}
{{- $own }}
{{- else if $images.repository }}
{{- printf "%s/%s:%s" $images.repository .name ($images.tag | default .root.Chart.AppVersion) }}
{{- else }}
{{- fail (printf "images.repository or %s.image is required: push the images with `make images PUSH_TO=REPOSITORY`" .key) }}
{{- end }}
{{- end }}

{{/* The part of a pod's spec that every program shares. */}}
{{- define "vclusterdns.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
nodeSelector:
  {{- merge (dict) (.values.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
topologySpreadConstraints:
  {{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
  {{- range .values.topologySpreadConstraints | default (list $overNodes) }}
  {{- $selector := .labelSelector | default (include "vclusterdns.selector" $ | fromYaml) }}
  {{- list (set (deepCopy .) "labelSelector" $selector) | toYaml | nindent 2 }}
  {{- end }}
{{- with .values.imagePullSecrets | default .root.Values.images.pullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "priorityClassName" "tolerations" "affinity" }}
{{- with get $.values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the list of peers and the list of ports. No peers means everyone. */}}
{{- define "vclusterdns.ingressRule" -}}
- ports:
    {{- toYaml .ports | nindent 4 }}
  {{- with .peers }}
  from:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* An API server has no labels to select it by, so these rules name ports only. */}}
{{- define "vclusterdns.egressRules" -}}
- ports:
    - {protocol: UDP, port: 53}
    - {protocol: TCP, port: 53}
    - {protocol: TCP, port: 443}
    - {protocol: TCP, port: 6443}
    - {protocol: TCP, port: 8443}
{{- with .root.Values.networkPolicy.extraEgress }}
{{ toYaml . }}
{{- end }}
{{- end }}
