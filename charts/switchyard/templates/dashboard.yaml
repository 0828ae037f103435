{{- with .Values.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "switchyard.metadata" (dict "root" $ "component" "dashboard" "labels" .labels "annotations" .annotations) }}
data:
  switchyard.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
