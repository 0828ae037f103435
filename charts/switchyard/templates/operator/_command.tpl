{{- define "switchyard.operatorArgs" -}}
- --name={{ include "switchyard.fullname" . }}
- --namespace={{ .Release.Namespace }}
- --identity=$(POD_NAME)
- --metrics-listen={{ include "switchyard.everyAddress" . }}:9090
- --router-url={{ include "switchyard.adminUrl" . }}
- --token-secret={{ include "switchyard.tokenSecret" . }}
- --tls-secret={{ include "switchyard.tlsSecret" . }}
{{- if not .Values.public.enabled }}
- --no-public-listener
{{- end }}
- --image={{ include "switchyard.image" (list . .Values.image) }}
- --image-pull-policy={{ .Values.image.pullPolicy }}
{{- range .Values.imagePullSecrets }}
- --image-pull-secret={{ .name }}
{{- end }}
{{- with .Values.operator.adapterUser }}
- --adapter-user={{ int64 . }}
{{- end }}
{{- if not .Values.keys.existingSecret }}
- --create-keys={{ include "switchyard.keysSecret" . }}
{{- end }}
{{- if not .Values.admin.token.existingSecret }}
- --create-token={{ include "switchyard.tokenSecret" . }}
{{- end }}
{{- if not (or .Values.admin.tls.existingSecret .Values.admin.tls.certManager.enabled) }}
- --create-certificate={{ include "switchyard.tlsSecret" . }}
{{- range include "switchyard.adminNames" . | fromJsonArray }}
- {{ printf "--certificate-name=%s" . | quote }}
{{- end }}
{{- end }}
{{- range $name, $backend := pick .Values "postgres" "nats" }}
{{- if and (eq $backend.mode "trial") (not $backend.trial.existingSecret) }}
- --create-password={{ include "switchyard.passwordSecret" (list $ $name) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "switchyard.operatorEnv" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- {name: SWITCHYARD_LOG_FORMAT, value: {{ .Values.logFormat }}}
{{- end }}
