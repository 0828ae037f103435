{{- range include "switchyard.listeners" . | fromJsonArray }}
{{- $service := (get $.Values .name).service }}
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
