{{- $operator := dict "root" . "component" "operator" }}
{{- $account := include "switchyard.operatorAccount" . }}
{{- if .Values.operator.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "switchyard.metadata" (dict "root" . "component" "operator" "name" $account "annotations" .Values.operator.serviceAccount.annotations) }}
automountServiceAccountToken: false
{{- end }}
{{- if .Values.operator.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "switchyard.metadata" $operator }}
rules:
  - apiGroups: [switchyard.dev]
    resources: [adapters, federationpeers, policies, publicservices, quotas, routes]
    verbs: [get, list, watch]
  - apiGroups: [switchyard.dev]
    resources: [adapters/status, federationpeers/status, policies/status, publicservices/status, quotas/status, routes/status]
    verbs: [patch]
  {{- /* To name an Adapter as the owner of its Deployment and Secret. */}}
  - apiGroups: [switchyard.dev]
    resources: [adapters/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch]
  {{- /* RBAC cannot limit a create to one name. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [switchyard-operator]
    verbs: [get, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "switchyard.metadata" $operator }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "switchyard.fullname" . }}-operator}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
