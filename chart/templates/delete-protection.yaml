{{- if .Values.deleteProtection.enabled }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "deleteProtection needs Kubernetes 1.30 or later, and this is %s" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- $part := dict "root" . "component" "delete-protection" }}
{{- /* One name for the cluster: a second policy would refuse the first one's allowedUsers. */}}
{{- $name := "vclusterdns-delete-protection" }}
{{- $controllers := list
  "system:kube-controller-manager"
  "system:serviceaccount:kube-system:generic-garbage-collector"
  "system:serviceaccount:kube-system:namespace-controller" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [DELETE]
    objectSelector:
      matchExpressions:
        - {key: vcluster.loft.sh/managed-by, operator: Exists}
        - {key: vcluster.loft.sh/namespace, operator: Exists}
        {{- /* The syncer ignores these, so deleting one destroys nothing inside. */}}
        - {key: vcluster.loft.sh/controlled-by, operator: DoesNotExist}
  variables:
    - name: vcluster
      expression: oldObject.metadata.labels['vcluster.loft.sh/managed-by']
    - name: virtualNamespace
      expression: oldObject.metadata.labels['vcluster.loft.sh/namespace']
    - name: virtualName
      expression: oldObject.metadata.?annotations[?'vcluster.loft.sh/object-name'].orValue('')
    - name: translated
      expression: variables.virtualName + '-x-' + variables.virtualNamespace + '-x-' + variables.vcluster
    {{- /* CEL has no SHA-256, so of a shortened name only the kept part is compared. */}}
    - name: hasTranslatedName
      expression: >-
        size(variables.translated) <= 63
        ? oldObject.metadata.name == variables.translated
        : oldObject.metadata.name.startsWith(variables.translated.substring(0, 52) + '-')
    {{- /* With namespace syncing a twin keeps its name, and its Namespace names the vCluster. */}}
    - name: namespaceLabels
      expression: namespaceObject.metadata.?labels.orValue({})
    - name: isInSyncedNamespace
      expression: >-
        oldObject.metadata.name == variables.virtualName &&
        variables.namespaceLabels[?'vcluster.loft.sh/vcluster-name'].orValue('') == variables.vcluster &&
        variables.namespaceLabels[?'vcluster.loft.sh/vcluster-namespace'].orValue('') != ''
    - name: isTwin
      expression: variables.hasTranslatedName || variables.isInSyncedNamespace
    - name: hostNamespace
      expression: >-
        variables.isInSyncedNamespace
        ? variables.namespaceLabels['vcluster.loft.sh/vcluster-namespace']
        : string(oldObject.metadata.namespace)
    {{- /* A syncer's account may have any name, but always lives in its vCluster's namespace. */}}
    - name: bySyncer
      expression: request.userInfo.username.startsWith('system:serviceaccount:' + variables.hostNamespace + ':')
    - name: byAllowedUser
      expression: {{ printf "request.userInfo.username in %s" (concat $controllers .Values.deleteProtection.allowedUsers | toJson) | toJson }}
    - name: namespaceIsGoing
      expression: has(namespaceObject.metadata.deletionTimestamp)
  validations:
    - expression: "!variables.isTwin || variables.bySyncer || variables.byAllowedUser || variables.namespaceIsGoing"
      reason: Forbidden
      messageExpression: >-
        'this Service is the twin of ' + variables.virtualNamespace + '/' + variables.virtualName +
        ' in the vCluster ' + variables.hostNamespace + '/' + variables.vcluster +
        ', and deleting it destroys that Service too. If you mean to, delete the Service inside the vCluster'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "vclusterdns.labels" $part | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
