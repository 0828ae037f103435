{{- if .Values.alerts.enabled }}
{{- $text := .Files.Get "files/alerts.yaml" }}
{{- /* A ServiceMonitor names its job after the Service. */}}
{{- range $job, $component := dict "switchyard" "router" "switchyard-operator" "operator" }}
{{- $own := printf "namespace=%q, job=\"%s-%s-metrics\"" $.Release.Namespace (include "switchyard.fullname" $) $component }}
{{- $text = replace (printf "job=%q" $job) $own $text }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "switchyard.metadata" (dict "root" . "component" "alerts" "labels" .Values.alerts.labels) }}
spec:
  groups:
    {{- range (fromYaml $text).groups }}
    - name: {{ .name }}
      rules:
        {{- range .rules }}
        {{- if not (has .alert $.Values.alerts.without) }}
        - {{ toYaml . | nindent 10 | trim }}
        {{- end }}
        {{- end }}
    {{- end }}
{{- end }}
