{{- define "switchyard.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* At most 40 characters, since a StatefulSet's name may have 52 with its suffix. */}}
{{- define "switchyard.fullname" -}}
{{- $name := include "switchyard.name" . }}
{{- $usual := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $usual | replace "." "-" | trunc 40 | trimAll "-" }}
{{- end }}

{{- define "switchyard.keysSecret" -}}
{{ .Values.keys.existingSecret | default (printf "%s-keys" (include "switchyard.fullname" .)) }}
{{- end }}

{{- define "switchyard.tokenSecret" -}}
{{ .Values.admin.token.existingSecret | default (printf "%s-admin-token" (include "switchyard.fullname" .)) }}
{{- end }}

{{/* cert-manager gets a name of its own, so that it never writes over the operator's Secret. */}}
{{- define "switchyard.tlsSecret" -}}
{{- $suffix := ternary "admin-issued-tls" "admin-tls" .Values.admin.tls.certManager.enabled }}
{{- .Values.admin.tls.existingSecret | default (printf "%s-%s" (include "switchyard.fullname" .) $suffix) }}
{{- end }}

{{/* Takes (list $ "postgres") or (list $ "nats"). */}}
{{- define "switchyard.passwordSecret" -}}
{{- $root := first . }}
{{- (get $root.Values (last .)).trial.existingSecret | default (printf "%s-%s" (include "switchyard.fullname" $root) (last .)) }}
{{- end }}

{{- define "switchyard.operatorAccount" -}}
{{ .Values.operator.serviceAccount.name | default (printf "%s-operator" (include "switchyard.fullname" .)) }}
{{- end }}

{{- define "switchyard.adminUrl" -}}
https://{{ include "switchyard.fullname" . }}-admin.{{ .Release.Namespace }}.svc:{{ .Values.admin.service.port }}
{{- end }}

{{/* A JSON list. Loopback is for `kubectl port-forward`. */}}
{{- define "switchyard.adminNames" -}}
{{- $service := printf "%s-admin" (include "switchyard.fullname" .) }}
{{- $scoped := printf "%s.%s" $service .Release.Namespace }}
{{- $names := list (printf "%s.svc" $scoped) (printf "%s.svc.%s" $scoped .Values.clusterDomain) $scoped $service }}
{{- concat $names (list "localhost" "127.0.0.1") .Values.admin.tls.extraNames | uniq | toJson }}
{{- end }}

{{/* Takes (list $ IMAGE_VALUES). */}}
{{- define "switchyard.image" -}}
{{- $image := last . }}
{{- with $image.registry }}{{ . }}/{{ end }}{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}
{{- with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The routers' listeners that are on, as a JSON list. Each has a Service of its name. */}}
{{- define "switchyard.listeners" -}}
{{- $on := list (dict "name" "admin" "port" 8443 "protocol" "TCP") }}
{{- if .Values.public.enabled }}{{ $on = append $on (dict "name" "public" "port" 8080 "protocol" "TCP") }}{{ end }}
{{- /* Patches merge ports by number alone, so UDP shares none with TCP. */}}
{{- if .Values.quic.enabled }}{{ $on = append $on (dict "name" "quic" "port" 4433 "protocol" "UDP") }}{{ end }}
{{- if .Values.noise.enabled }}{{ $on = append $on (dict "name" "noise" "port" 4434 "protocol" "TCP") }}{{ end }}
{{- toJson $on }}
{{- end }}

{{/* [::] takes IPv4 too, but cannot be bound on a node whose kernel has no IPv6. */}}
{{- define "switchyard.everyAddress" -}}
{{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- end }}
