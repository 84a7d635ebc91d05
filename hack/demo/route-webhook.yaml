# Applied on the host: as much of the chart's `routes` as the demo needs.
apiVersion: v1
kind: Namespace
metadata: {name: vclusterdns}
---
apiVersion: v1
kind: Secret
metadata: {namespace: vclusterdns, name: vclusterdns-route-webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: vclusterdns-route-webhook}
webhooks:
  - name: route-webhook.vclusterdns.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service: {namespace: vclusterdns, name: vclusterdns-route-webhook, path: /routes}
    rules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}
