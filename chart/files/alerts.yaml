# A Prometheus rule file. The chart wraps it in a PrometheusRule, and sets the links to prometheusRule.runbookUrl.
groups:
  - name: vclusterdns
    rules:
      - alert: VClusterDNSAPIServerUnreachable
        expr: coredns_vclusterdns_api_up == 0 or route_webhook_api_up == 0 or endpoint_sync_api_up{cluster="host"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot watch its API server, and sees no changes."
          runbook_url: docs/guides/monitor.md#vclusterdnsapiserverunreachable

      # A vCluster that is paused or asleep looks the same, so this only informs.
      - alert: VClusterDNSVClusterUnreachable
        expr: endpoint_sync_api_up{cluster="virtual"} == 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot reach its vCluster."
          runbook_url: docs/guides/monitor.md#vclusterdnsvclusterunreachable

      - alert: VClusterDNSAnswersStale
        expr: coredns_vclusterdns_api_up == 0 and coredns_vclusterdns_synced == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has answered from an old state for over 15 minutes."
          runbook_url: docs/guides/monitor.md#vclusterdnsanswersstale

      - alert: VClusterDNSNamespaceUnreadable
        expr: min by (namespace, host_namespace) (coredns_vclusterdns_namespace_readable) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The resolver in {{ $labels.namespace }} cannot read the namespace {{ $labels.host_namespace }}."
          runbook_url: docs/guides/monitor.md#vclusterdnsnamespaceunreadable

      - alert: VClusterDNSOptionLeftOut
        expr: max by (namespace) (coredns_vclusterdns_option_errors) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The DNS of the vCluster in {{ $labels.namespace }} leaves out a line of vclusterdns/options."
          runbook_url: docs/guides/monitor.md#vclusterdnsoptionleftout

      # The floor of one a second keeps a single looping alias in a quiet cluster from paging anyone.
      - alert: VClusterDNSServfailRateHigh
        expr: |
          sum by (namespace, pod) (rate(coredns_dns_responses_total{rcode="SERVFAIL"}[5m])) > 1
          and sum by (namespace, pod) (rate(coredns_dns_responses_total{rcode="SERVFAIL"}[5m]))
            > 0.05 * sum by (namespace, pod) (rate(coredns_dns_responses_total[5m]))
          and on (namespace, pod) coredns_vclusterdns_synced
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} says SERVFAIL to over 5% of its questions."
          runbook_url: docs/guides/monitor.md#vclusterdnsservfailratehigh

      # Summed by job, so that a change of leader does not restart the wait.
      - alert: VClusterDNSMappingDegraded
        expr: sum by (namespace, job) (endpoint_sync_mappings{state=~"degraded|blocked"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "endpoint-sync in {{ $labels.namespace }} has mappings that are not as asked: {{ $value }}."
          runbook_url: docs/guides/monitor.md#vclusterdnsmappingdegraded

      - alert: VClusterDNSWebhookFailing
        expr: sum by (namespace) (increase(route_webhook_errors_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "route-webhook in {{ $labels.namespace }} cannot put routes right."
          runbook_url: docs/guides/monitor.md#vclusterdnswebhookfailing

      - alert: VClusterDNSWebhookDown
        expr: max by (namespace) (up{container="route-webhook"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No route-webhook in {{ $labels.namespace }} answers, so routes sync as vCluster wrote them."
          runbook_url: docs/guides/monitor.md#vclusterdnswebhookdown

      - alert: VClusterDNSWebhookCertificateExpiring
        expr: min by (namespace) (route_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of route-webhook in {{ $labels.namespace }} ends within 14 days, and has not been renewed."
          runbook_url: docs/guides/monitor.md#vclusterdnswebhookcertificateexpiring
