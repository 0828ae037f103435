{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $pods := dict }}
{{- range list "router" "operator" "postgres" "nats" "test" }}
{{- $_ := set $pods . (dict "matchLabels" (include "switchyard.selector" (list $ .) | fromYaml) | toJson) }}
{{- end }}
{{- /* To any address, since a node-local DNS cache is not a pod. */}}
{{- $dns := "ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "switchyard.metadata" (dict "root" . "component" "router") }}
spec:
  podSelector: {{ $pods.router }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range include "switchyard.listeners" . | fromJsonArray }}
    - ports: [{port: {{ .port }}, protocol: {{ .protocol }}}]
      {{- if eq .name "admin" }}
      from:
        - podSelector: {{ $pods.operator }}
        - podSelector: {{ $pods.test }}
        - podSelector:
            matchLabels: {app.kubernetes.io/component: adapter, app.kubernetes.io/managed-by: switchyard-operator}
        {{- with $policy.adminFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- with $policy.metricsFrom }}
    - ports: [{port: 9090, protocol: TCP}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  egress:
    - {{ $dns }}
    {{- if eq .Values.postgres.mode "trial" }}
    - ports: [{port: 5432, protocol: TCP}]
      to: [{podSelector: {{ $pods.postgres }}}]
    {{- else if eq .Values.postgres.mode "cnpg" }}
    - ports: [{port: 5432, protocol: TCP}]
      to: [{podSelector: {matchLabels: {cnpg.io/cluster: {{ quote .Values.postgres.cnpg.cluster }}}}}]
    {{- end }}
    {{- if eq .Values.nats.mode "trial" }}
    - ports: [{port: 4222, protocol: TCP}]
      to: [{podSelector: {{ $pods.nats }}}]
    {{- end }}
    {{- with and (or .Values.quic.enabled .Values.noise.enabled) $policy.peerEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- with $policy.routerEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "switchyard.metadata" (dict "root" . "component" "operator") }}
spec:
  podSelector: {{ $pods.operator }}
  policyTypes: [Ingress, Egress]
  {{- with $policy.metricsFrom }}
  ingress:
    - ports: [{port: 9090, protocol: TCP}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
  egress:
    - {{ $dns }}
    - ports: [{port: 8443, protocol: TCP}]
      to: [{podSelector: {{ $pods.router }}}]
    {{- toYaml $policy.apiServerEgress | nindent 4 }}
{{- range $server, $port := dict "postgres" 5432 "nats" 4222 }}
{{- if eq (get $.Values $server).mode "trial" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "switchyard.metadata" (dict "root" $ "component" $server) }}
spec:
  podSelector: {{ get $pods $server }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ $port }}, protocol: TCP}]
      from: [{podSelector: {{ $pods.router }}}]
{{- end }}
{{- end }}
{{- end }}
