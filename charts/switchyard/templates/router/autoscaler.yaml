{{- with .Values.router.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "switchyard.metadata" (dict "root" $ "component" "router") }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "switchyard.fullname" $ }}-router}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .targetCPUUtilizationPercentage }}}
    {{- with .targetDueBacklog }}
    {{- /* Every router reports the whole cluster's backlog, so it is no metric of a pod. */}}
    - type: External
      external:
        metric:
          name: relayfabric_due_backlog
          selector: {matchLabels: {job: {{ include "switchyard.fullname" $ }}-router-metrics}}
        target: {type: AverageValue, averageValue: "{{ int . }}"}
    {{- end }}
  {{- with .behavior }}
  behavior: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
