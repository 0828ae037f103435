{{- if .Values.serviceMonitor.enabled }}
{{- range list "router" "operator" }}
{{- $selector := include "switchyard.selector" (list $ .) }}
---
{{- /* Metrics need no token, so they are on no Service that could be given an outside address. */}}
apiVersion: v1
kind: Service
{{ include "switchyard.metadata" (dict "root" $ "component" . "suffix" (printf "%s-metrics" .)) }}
spec:
  clusterIP: None
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics, protocol: TCP}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "switchyard.metadata" (dict "root" $ "component" . "labels" $.Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ $.Values.serviceMonitor.interval }}}
{{- end }}
{{- end }}
