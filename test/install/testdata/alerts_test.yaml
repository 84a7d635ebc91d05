# For `promtool test rules`. alerts.yaml is the rendered PrometheusRule's spec. A series has one value a minute.
rule_files: [alerts.yaml]
tests:
  - name: an outage warns at once, and pages when the answers are old
    interval: 1m
    input_series:
      - {series: 'coredns_vclusterdns_api_up{namespace="team-a", pod="dns"}', values: 1 0x19 1x5}
      - {series: 'coredns_vclusterdns_synced{namespace="team-a", pod="dns"}', values: 1x26}
      - {series: 'coredns_vclusterdns_api_up{namespace="team-b", pod="dns"}', values: 1 0 1x24}
      - {series: 'coredns_vclusterdns_synced{namespace="team-b", pod="dns"}', values: 1x26}
    alert_rule_test:
      - {eval_time: 2m, alertname: VClusterDNSAPIServerUnreachable}
      - eval_time: 3m
        alertname: VClusterDNSAPIServerUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team-a, pod: dns}
            exp_annotations:
              summary: team-a/dns cannot watch its API server, and sees no changes.
              runbook_url: https://git.example.com/monitor.md#vclusterdnsapiserverunreachable
      - {eval_time: 15m, alertname: VClusterDNSAnswersStale}
      - eval_time: 16m
        alertname: VClusterDNSAnswersStale
        exp_alerts:
          - exp_labels: {severity: critical, namespace: team-a, pod: dns}
            exp_annotations:
              summary: team-a/dns has answered from an old state for over 15 minutes.
              runbook_url: https://git.example.com/monitor.md#vclusterdnsanswersstale
      - {eval_time: 22m, alertname: VClusterDNSAPIServerUnreachable}
      - {eval_time: 22m, alertname: VClusterDNSAnswersStale}

  - name: a server that never synced has no stale answers
    interval: 1m
    input_series:
      - {series: 'coredns_vclusterdns_api_up{namespace="team-a", pod="dns"}', values: 0x20}
      - {series: 'coredns_vclusterdns_synced{namespace="team-a", pod="dns"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: VClusterDNSAnswersStale}

  - name: the controllers warn of the host, and only inform of a vCluster
    interval: 1m
    input_series:
      - {series: 'route_webhook_api_up{namespace="vclusterdns", pod="routes"}', values: 0x20}
      - {series: 'endpoint_sync_api_up{namespace="team-a", pod="sync", cluster="host"}', values: 0x20}
      - {series: 'endpoint_sync_api_up{namespace="team-b", pod="sync", cluster="virtual"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: VClusterDNSAPIServerUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, namespace: vclusterdns, pod: routes}
            exp_annotations:
              summary: vclusterdns/routes cannot watch its API server, and sees no changes.
              runbook_url: https://git.example.com/monitor.md#vclusterdnsapiserverunreachable
          - exp_labels: {severity: warning, namespace: team-a, pod: sync, cluster: host}
            exp_annotations:
              summary: team-a/sync cannot watch its API server, and sees no changes.
              runbook_url: https://git.example.com/monitor.md#vclusterdnsapiserverunreachable
      - eval_time: 20m
        alertname: VClusterDNSVClusterUnreachable
        exp_alerts:
          - exp_labels: {severity: info, namespace: team-b, pod: sync, cluster: virtual}
            exp_annotations:
              summary: team-b/sync cannot reach its vCluster.
              runbook_url: https://git.example.com/monitor.md#vclusterdnsvclusterunreachable

  - name: an unreadable namespace warns once, for all of the resolver's pods
    interval: 1m
    input_series:
      - {series: 'coredns_vclusterdns_namespace_readable{namespace="vclusterdns", pod="a", host_namespace="gone"}', values: 0x20}
      - {series: 'coredns_vclusterdns_namespace_readable{namespace="vclusterdns", pod="b", host_namespace="gone"}', values: 0x20}
      - {series: 'coredns_vclusterdns_namespace_readable{namespace="vclusterdns", pod="a", host_namespace="team-a"}', values: 1x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: VClusterDNSNamespaceUnreadable
        exp_alerts:
          - exp_labels: {severity: warning, namespace: vclusterdns, host_namespace: gone}
            exp_annotations:
              summary: The resolver in vclusterdns cannot read the namespace gone.
              runbook_url: https://git.example.com/monitor.md#vclusterdnsnamespaceunreadable

  - name: a mistake in the options warns once for each vCluster
    interval: 1m
    input_series:
      - {series: 'coredns_vclusterdns_option_errors{namespace="team-a", pod="a"}', values: 2x10}
      - {series: 'coredns_vclusterdns_option_errors{namespace="team-a", pod="b"}', values: 2x10}
      - {series: 'coredns_vclusterdns_option_errors{namespace="team-b", pod="a"}', values: 0x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: VClusterDNSOptionLeftOut
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team-a}
            exp_annotations:
              summary: The DNS of the vCluster in team-a leaves out a line of vclusterdns/options.
              runbook_url: https://git.example.com/monitor.md#vclusterdnsoptionleftout

  - name: SERVFAIL pages when it is both frequent and a large share, on a server of ours
    interval: 1m
    input_series:
      - {series: 'coredns_dns_responses_total{namespace="failing", pod="dns", rcode="SERVFAIL"}', values: 0x10 600+600x20}
      - {series: 'coredns_dns_responses_total{namespace="failing", pod="dns", rcode="NOERROR"}', values: 0+6000x31}
      - {series: 'coredns_vclusterdns_synced{namespace="failing", pod="dns"}', values: 1x31}
      - {series: 'coredns_dns_responses_total{namespace="busy", pod="dns", rcode="SERVFAIL"}', values: 0+600x31}
      - {series: 'coredns_dns_responses_total{namespace="busy", pod="dns", rcode="NOERROR"}', values: 0+60000x31}
      - {series: 'coredns_vclusterdns_synced{namespace="busy", pod="dns"}', values: 1x31}
      - {series: 'coredns_dns_responses_total{namespace="quiet", pod="dns", rcode="SERVFAIL"}', values: 0+6x31}
      - {series: 'coredns_vclusterdns_synced{namespace="quiet", pod="dns"}', values: 1x31}
      - {series: 'coredns_dns_responses_total{namespace="stock", pod="dns", rcode="SERVFAIL"}', values: 0+600x31}
    alert_rule_test:
      - {eval_time: 10m, alertname: VClusterDNSServfailRateHigh}
      - eval_time: 25m
        alertname: VClusterDNSServfailRateHigh
        exp_alerts:
          - exp_labels: {severity: critical, namespace: failing, pod: dns}
            exp_annotations:
              summary: failing/dns says SERVFAIL to over 5% of its questions.
              runbook_url: https://git.example.com/monitor.md#vclusterdnsservfailratehigh

  - name: a degraded mapping warns, across a change of leader
    interval: 1m
    input_series:
      - {series: 'endpoint_sync_mappings{namespace="team-a", job="sync", pod="old", state="degraded"}', values: 2x5 stale}
      - {series: 'endpoint_sync_mappings{namespace="team-a", job="sync", pod="new", state="degraded"}', values: 0x5 2x10}
      - {series: 'endpoint_sync_mappings{namespace="team-a", job="sync", pod="new", state="blocked"}', values: 0x5 1x10}
      - {series: 'endpoint_sync_mappings{namespace="team-b", job="sync", pod="new", state="ready"}', values: 9x16}
    alert_rule_test:
      - {eval_time: 9m, alertname: VClusterDNSMappingDegraded}
      - eval_time: 11m
        alertname: VClusterDNSMappingDegraded
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team-a, job: sync}
            exp_annotations:
              summary: "endpoint-sync in team-a has mappings that are not as asked: 3."
              runbook_url: https://git.example.com/monitor.md#vclusterdnsmappingdegraded

  - name: the webhook pages when it keeps failing, not for one failure
    interval: 1m
    input_series:
      - {series: 'route_webhook_errors_total{namespace="failing", pod="a"}', values: 0+2x20}
      - {series: 'route_webhook_errors_total{namespace="once", pod="a"}', values: 0x3 1x17}
    alert_rule_test:
      - eval_time: 14m
        alertname: VClusterDNSWebhookFailing
        exp_alerts:
          - exp_labels: {severity: critical, namespace: failing}
            exp_annotations:
              summary: route-webhook in failing cannot put routes right.
              runbook_url: https://git.example.com/monitor.md#vclusterdnswebhookfailing

  - name: the webhook is down when its last pod is
    interval: 1m
    input_series:
      - {series: 'up{namespace="vclusterdns", container="route-webhook", pod="a"}', values: 0x20}
      - {series: 'up{namespace="vclusterdns", container="route-webhook", pod="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: VClusterDNSWebhookDown}
      - eval_time: 16m
        alertname: VClusterDNSWebhookDown
        exp_alerts:
          - exp_labels: {severity: critical, namespace: vclusterdns}
            exp_annotations:
              summary: No route-webhook in vclusterdns answers, so routes sync as vCluster wrote them.
              runbook_url: https://git.example.com/monitor.md#vclusterdnswebhookdown

  - name: a certificate warns two weeks before its end
    interval: 1m
    input_series:
      - {series: 'route_webhook_certificate_expiry_timestamp_seconds{namespace="soon"}', values: 864000x70}
      - {series: 'route_webhook_certificate_expiry_timestamp_seconds{namespace="renewed"}', values: 8640000x70}
      - {series: 'route_webhook_certificate_expiry_timestamp_seconds{namespace="starting"}', values: 0x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: VClusterDNSWebhookCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, namespace: soon}
            exp_annotations:
              summary: The certificate of route-webhook in soon ends within 14 days, and has not been renewed.
              runbook_url: https://git.example.com/monitor.md#vclusterdnswebhookcertificateexpiring
