{{/* Each template here takes .Values.endpointSync. */}}

{{/* Named after the vCluster, so that Helm refuses a second release that would prune the first one's replicas. */}}
{{- define "vclusterdns.endpointSync.name" -}}
{{ base .vcluster }}-endpoint-sync
{{- end }}

{{- define "vclusterdns.endpointSync.check" -}}
{{- if not .vcluster }}
{{- fail "endpointSync.vcluster is required, as HOST_NS/NAME" }}
{{- end }}
{{- if not (or (kindIs "slice" .fromHost) (kindIs "slice" .toHost)) }}
{{- fail "endpointSync.fromHost is required: give the list of Services to replicate, or [] to remove every replica" }}
{{- end }}
{{- $home := dir .vcluster }}
{{- $published := dict }}
{{- range .toHost }}
{{- if and (contains "/" .to) (ne (dir .to) $home) }}
{{- fail (printf "endpointSync.toHost maps %s to %s: `to` wants a NAME in the vCluster's host namespace %s" .from .to $home) }}
{{- end }}
{{- $to := printf "%s/%s" $home (base .to) }}
{{- if hasKey $published $to }}
{{- fail (printf "endpointSync.toHost maps both %s and %s to %s: a Service has one source" (get $published $to) .from .to) }}
{{- end }}
{{- $_ := set $published $to .from }}
{{- if and (or .loadBalancerSourceRanges .loadBalancerClass) (ne (toString .type) "LoadBalancer") }}
{{- fail (printf "endpointSync.toHost gives %s loadBalancerSourceRanges or loadBalancerClass, which need type: LoadBalancer" $to) }}
{{- end }}
{{- if and .externalTrafficPolicy (not (has .type (list "LoadBalancer" "NodePort"))) }}
{{- fail (printf "endpointSync.toHost gives %s an externalTrafficPolicy, which needs type: LoadBalancer or NodePort" $to) }}
{{- end }}
{{- range $key, $_ := .annotations }}
{{- if or (hasPrefix "vclusterdns/" $key) (hasPrefix "vcluster.loft.sh/" $key) }}
{{- fail (printf "endpointSync.toHost gives %s the annotation %s, whose prefix is reserved for endpoint-sync or vCluster" $to $key) }}
{{- end }}
{{- end }}
{{- end }}
{{- $sources := dict }}
{{- range .fromHost }}
{{- if hasKey $sources .to }}
{{- fail (printf "endpointSync.fromHost maps both %s and %s to %s: a replica has one source" (get $sources .to) .from .to) }}
{{- end }}
{{- $_ := set $sources .to .from }}
{{- if and .routable (or (hasKey $published .from) (hasKey $published (printf "%s/%s" $home .from))) }}
{{- fail (printf "endpointSync.toHost makes %s, so a replica of it cannot be routable" .from) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
What endpoint-sync may do in HOST_NS. The upgrade that turns the last `routable`
off must leave it the right to remove that twin: `helm template` cannot look for one, so there
`routable: false` says that one may exist.
*/}}
{{- define "vclusterdns.endpointSync.hostRules" -}}
{{- $publishes := kindIs "slice" .toHost }}
{{- $writes := not (empty .toHost) }}
{{- $removes := $publishes }}
{{- $home := dir .vcluster }}
{{- range .fromHost }}
{{- $writes = or $writes .routable }}
{{- $removes = or $removes (hasKey . "routable") }}
{{- end }}
{{- if not $removes }}
{{- $name := base .vcluster }}
{{- range (lookup "v1" "Service" $home "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $ours := and (eq (get $labels "vcluster.loft.sh/controlled-by") "vclusterdns") (eq (get $labels "vclusterdns/vcluster") $name) }}
{{- $removes = or $removes (and $ours (hasKey $labels "vcluster.loft.sh/managed-by")) }}
{{- end }}
{{- end }}
{{ include "vclusterdns.rules.watchServices" . }}
{{- if $removes }}
- {apiGroups: [""], resources: [services], verbs: [{{ if $writes }}get, create, patch, {{ end }}delete]}
{{- end }}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [{{ if $writes }}create, {{ end }}patch{{ if $removes }}, delete{{ end }}]}
{{- if $writes }}
- {apiGroups: [""], resources: [events], verbs: [get, create, update]}
{{- end }}
{{- if $publishes }}
- {apiGroups: [""], resources: [endpoints], verbs: [list, watch, {{ if .toHost }}create, patch, {{ end }}delete]}
{{- end }}
{{ include "vclusterdns.rules.lead" (include "vclusterdns.endpointSync.name" .) }}
{{- end }}
