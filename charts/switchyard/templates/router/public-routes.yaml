{{- /* Only the public listener is ever behind these. */}}
{{- $service := printf "%s-public" (include "switchyard.fullname" .) }}
{{- with .Values.public.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "switchyard.metadata" (dict "root" $ "component" "router" "suffix" "public" "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - secretName: {{ quote .tlsSecret }}
      hosts: {{ toJson .hosts }}
  {{- end }}
  rules:
    {{- range .hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $service }}, port: {name: public}}
    {{- end }}
{{- end }}
{{- end }}
{{- with .Values.public.gateway }}
{{- if .enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "switchyard.metadata" (dict "root" $ "component" "router" "suffix" "public" "annotations" .annotations) }}
spec:
  parentRefs: {{- toYaml .parentRefs | nindent 4 }}
  {{- with .hosts }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - backendRefs: [{name: {{ $service }}, port: {{ $.Values.public.service.port }}}]
{{- end }}
{{- end }}
