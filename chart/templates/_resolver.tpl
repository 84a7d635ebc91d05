{{- define "vclusterdns.resolver.name" -}}
{{ .Release.Name }}-resolver
{{- end }}

{{/* The host namespaces of the vClusters that the resolver's rules name, with spaces between. */}}
{{- define "vclusterdns.resolver.ruleNamespaces" -}}
{{- $namespaces := list }}
{{- range concat .allowHost .expose }}
{{- if ne .vcluster "*" }}
{{- $namespaces = append $namespaces (dir .vcluster) }}
{{- end }}
{{- end }}
{{- $namespaces | uniq | join " " }}
{{- end }}

{{/* What the schema cannot say, or cannot say clearly. */}}
{{- define "vclusterdns.resolver.check" -}}
{{- $resolver := .Values.resolver }}

{{- $ruleNamespaces := include "vclusterdns.resolver.ruleNamespaces" $resolver | splitList " " | compact }}
{{- $refusal := "whose syncer may change the resolver's Service and Corefile: install the release in a namespace of its own" }}
{{- if or (has .Release.Namespace $ruleNamespaces) (include "vclusterdns.sharesNamespace" .) }}
{{- fail (printf "namespace %s holds a vCluster, %s" .Release.Namespace $refusal) }}
{{- end }}
{{- /* With no cluster to ask, a namespace is watched for its vCluster unless allowHost gives a reason. */}}
{{- $opened := list }}
{{- range $resolver.allowHost }}
{{- $opened = concat $opened .namespaces }}
{{- end }}
{{- if and (has .Release.Namespace $resolver.namespaces) (not (has .Release.Namespace $opened)) (not (include "vclusterdns.seesCluster" .)) }}
{{- fail (printf "by resolver.namespaces, namespace %s holds a vCluster, %s" .Release.Namespace $refusal) }}
{{- end }}
{{- if hasKey ($resolver.podLabels | default dict) "vcluster.loft.sh/controlled-by" }}
{{- fail "podLabels of the resolver cannot set vcluster.loft.sh/controlled-by: its Service selects pods by that label" }}
{{- end }}

{{- if $resolver.namespaces }}
{{- if $resolver.expose }}
{{- fail "resolver.expose needs to see every host Service: leave resolver.namespaces empty" }}
{{- end }}
{{- range concat $ruleNamespaces $opened }}
{{- if not (has . $resolver.namespaces) }}
{{- fail (printf "resolver.allowHost names the namespace %s, which is not watched: add it to resolver.namespaces" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- $owners := dict }}
{{- range $rule := $resolver.expose }}
{{- range .namespaces }}
{{- if eq . "svc" }}
{{- fail "resolver.expose cannot take the namespace svc: its Services would capture short names such as NAME.svc" }}
{{- end }}
{{- if hasKey $owners . }}
{{- fail (printf "resolver.expose gives the namespace %s to %s and again to %s: list it once" . (get $owners .) $rule.vcluster) }}
{{- end }}
{{- $_ := set $owners . $rule.vcluster }}
{{- end }}
{{- end }}

{{- with $own := $resolver.service.clusterIP }}
{{- range $resolver.upstream }}
{{- if has . (list $own (printf "%s:53" $own) (printf "[%s]:53" $own)) }}
{{- fail (printf "resolver.upstream holds %s, which is the resolver itself: leave it empty for the cluster's DNS" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Takes .Values.resolver. The schema admits only DNS labels and addresses here, so no value can
add a word of its own. The plugin answers for every namespace that it watches, so a name that the
host forwards here is never sent back to the host.
*/}}
{{- define "vclusterdns.resolver.corefile" -}}
.:1053 {
    errors
    health :8080 {
        lameduck 10s
    }
    ready :8181
    prometheus :9153
    vclusterdns {{ .clusterDomain }} in-addr.arpa ip6.arpa {
        {{ prepend .namespaces "host" | join " " }}
        {{- with without .virtualDomains "cluster.local" }}
        virtual_domain {{ join " " . }}
        {{- end }}
        {{- range .allowHost }}
        allow_host {{ .vcluster }} {{ join " " .namespaces }}
        {{- end }}
        {{- range .expose }}
        expose {{ .vcluster }} {{ join " " .namespaces }}
        {{- end }}
        ttl {{ int .ttl }}
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . {{ .upstream | join " " | default "/etc/resolv.conf" }} {
        max_concurrent 1000
    }
    cache 30
    loop
    loadbalance
    udpbatch
}
{{- end }}

{{/*
vCluster renames this label on whatever it copies to the host, so no tenant's pod can wear it and
receive the resolver's queries, even in a vCluster that the check above could not see.
*/}}
{{- define "vclusterdns.resolver.ownLabel" -}}
vcluster.loft.sh/controlled-by: vclusterdns
{{- end }}

{{/*
Takes .Values.resolver. What the host's CoreDNS forwards here: the names of twins, and all of each
exposed namespace. The resolver would send the names of a namespace that it does not watch back.
*/}}
{{- define "vclusterdns.resolver.hostBlocks" -}}
{{- $forward := printf "forward . %s {\n        max_concurrent 1000\n    }" (.service.clusterIP | default "RESOLVER_IP") }}
{{- $exposed := list }}
{{- range .expose }}
{{- $exposed = concat $exposed .namespaces }}
{{- end }}
{{- range uniq .namespaces }}{{ . }}.svc.{{ $.clusterDomain }}:53 {{ else }}svc.{{ .clusterDomain }}:53 {{ end }}{
    view twins {
        expr name() matches '(-x-[^.]+|-[0-9a-f]{10})[.][^.]+[.]svc[.]{{ .clusterDomain | replace "." "[.]" }}[.]$'
    }
    errors
    {{ $forward }}
}
{{- with $exposed }}
{{ range . }}{{ . }}.svc.{{ $.clusterDomain }}:53 {{ end }}{
    errors
    {{ $forward }}
}
{{- end }}
{{- end }}
