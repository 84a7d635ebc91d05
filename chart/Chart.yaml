apiVersion: v2
name: vclusterdns
description: The host's side of vclusterdns - a resolver for vCluster names, endpoint-sync, route-webhook, and delete protection for twins
type: application
# `make release` sets both to its VERSION.
version: 0.2.0
appVersion: v0.2.0
# EndpointSlices and PodDisruptionBudgets are v1 since 1.21. The -0 admits versions such as v1.34.1-eks-1.
kubeVersion: ">=1.21.0-0"
keywords: [vcluster, dns, coredns]
