{{- range include "switchyard.listeners" . | fromJsonArray }}
{{- $service := (get $.Values .name).service }}
{{- /* Handshakes are limited for each source address, which the policy Cluster would hide. */}}
{{- if and (has .name (list "quic" "noise")) (eq $service.type "LoadBalancer") }}
{{- $service = merge dict $service (dict "externalTrafficPolicy" "Local") }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "switchyard.metadata" (dict "root" $ "component" "router" "suffix" .name "annotations" $service.annotations) }}
spec:
  {{- omit $service "port" "nodePort" "annotations" | toYaml | nindent 2 }}
  selector: {{- include "switchyard.selector" (list $ "router") | nindent 4 }}
  ports:
    - name: {{ .name }}
      port: {{ $service.port }}
      targetPort: {{ .name }}
      protocol: {{ .protocol }}
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
