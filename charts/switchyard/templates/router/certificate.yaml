{{- if .Values.admin.tls.certManager.enabled }}
{{- $names := list }}
{{- $addresses := list }}
{{- range include "switchyard.adminNames" . | fromJsonArray }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "switchyard.metadata" (dict "root" . "component" "router" "suffix" "admin") }}
spec:
  secretName: {{ include "switchyard.tlsSecret" . }}
  issuerRef: {{- toYaml .Values.admin.tls.certManager.issuerRef | nindent 4 }}
  dnsNames: {{- toYaml $names | nindent 4 }}
  ipAddresses: {{- toYaml $addresses | nindent 4 }}
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8}
  usages: [digital signature, server auth]
{{- end }}
