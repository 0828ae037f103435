{{/*
The Secrets that a router reads as files, as a YAML list. Each is mounted at /etc/switchyard/<name>, with only the keys
in `files`: an authority's Secret may also hold its private key. `env` gives the variable that names each file.
*/}}
{{- define "switchyard.routerSecrets" -}}
- name: keys
  secret: {{ include "switchyard.keysSecret" . | quote }}
  files:
    - {key: alias.key, path: alias.key}
    - {key: index.key, path: index.key}
    - {key: storage.key, path: storage.key}
    - {key: node.key, path: identity/node.key}
- name: admin-token
  secret: {{ include "switchyard.tokenSecret" . | quote }}
  files: [{key: token, path: token, env: SWITCHYARD_ADMIN_TOKEN_FILE}]
- name: admin-tls
  secret: {{ include "switchyard.tlsSecret" . | quote }}
  files: [{key: tls.crt, path: tls.crt, env: SWITCHYARD_TLS_CERT}, {key: tls.key, path: tls.key, env: SWITCHYARD_TLS_KEY}]
{{- with .Values.admin.clients.caSecret }}
{{- if .name }}
- name: client-ca
  secret: {{ quote .name }}
  files: [{key: {{ quote .key }}, path: ca.crt, env: SWITCHYARD_TLS_CLIENT_CA}]
{{- end }}
{{- end }}
{{- with .Values.postgres }}
{{- if eq .mode "cnpg" }}
- name: postgres-ca
  secret: {{ .cnpg.caSecret | default (printf "%s-ca" .cnpg.cluster) | quote }}
  files: [{key: ca.crt, path: ca.crt, env: PGSSLROOTCERT}]
{{- else if .external.caSecret.name }}
- name: postgres-ca
  secret: {{ .external.caSecret.name | quote }}
  files: [{key: {{ .external.caSecret.key | quote }}, path: ca.crt, env: PGSSLROOTCERT}]
{{- end }}
{{- with .external.clientCertSecret }}
- name: postgres-tls
  secret: {{ quote . }}
  files: [{key: tls.crt, path: tls.crt, env: PGSSLCERT}, {key: tls.key, path: tls.key, env: PGSSLKEY}]
{{- end }}
{{- end }}
{{- with .Values.nats.external }}
{{- if .caSecret.name }}
- name: nats-ca
  secret: {{ .caSecret.name | quote }}
  files: [{key: {{ .caSecret.key | quote }}, path: ca.crt, env: SWITCHYARD_NATS_CA_FILE}]
{{- end }}
{{- with .clientCertSecret }}
- name: nats-tls
  secret: {{ quote . }}
  files: [{key: tls.crt, path: tls.crt, env: SWITCHYARD_NATS_CERT}, {key: tls.key, path: tls.key, env: SWITCHYARD_NATS_KEY}]
{{- end }}
{{- if .credsSecret.name }}
- name: nats-creds
  secret: {{ .credsSecret.name | quote }}
  files: [{key: {{ .credsSecret.key | quote }}, path: nats.creds, env: SWITCHYARD_NATS_CREDS}]
{{- end }}
{{- end }}
{{- end }}

{{- define "switchyard.routerVolumes" -}}
- name: data
  emptyDir: {sizeLimit: 16Mi}
- name: config
  configMap: {name: {{ include "switchyard.fullname" . }}-router}
{{- range include "switchyard.routerSecrets" . | fromYamlArray }}
- name: {{ .name }}
  secret:
    secretName: {{ quote .secret }}
    defaultMode: 288 # 0440
    items:
      {{- range .files }}
      - {{ pick . "key" "path" | toJson }}
      {{- end }}
{{- end }}
{{- end }}

{{- define "switchyard.routerEnv" -}}
- {name: SWITCHYARD_CONFIG, value: /etc/switchyard/config/relayfabric.yaml}
- {name: SWITCHYARD_DATA_DIR, value: /var/lib/relayfabric/data}
- {name: SWITCHYARD_KEYS_DIR, value: /etc/switchyard/keys}
- {name: SWITCHYARD_LEASE, value: {{ quote .Values.router.lease }}}
- {name: SWITCHYARD_LOG_FORMAT, value: {{ .Values.logFormat }}}
{{- with .Values.admin.clients.roles }}
{{- $grants := list }}
{{- range $name, $roles := . }}{{ $grants = append $grants (printf "cert:%s=%s" $name (join "," $roles)) }}{{ end }}
- {name: SWITCHYARD_GRANTS, value: {{ join " " $grants | quote }}}
{{- end }}
- {name: SWITCHYARD_LISTEN, value: {{ include "switchyard.everyAddress" . | printf "%s:8443" | quote }}}
- {name: SWITCHYARD_METRICS_LISTEN, value: {{ include "switchyard.everyAddress" . | printf "%s:9090" | quote }}}
{{- range include "switchyard.listeners" . | fromJsonArray }}
{{- if ne .name "admin" }}
- {name: SWITCHYARD_{{ upper .name }}_LISTEN, value: "{{ include "switchyard.everyAddress" $ }}:{{ .port }}"}
{{- end }}
{{- end }}
{{- range $mount := include "switchyard.routerSecrets" . | fromYamlArray }}
{{- range .files }}
{{- if .env }}
- {name: {{ .env }}, value: /etc/switchyard/{{ $mount.name }}/{{ .path }}}
{{- end }}
{{- end }}
{{- end }}
{{- include "switchyard.postgresEnv" . }}
{{- include "switchyard.natsEnv" . }}
{{- end }}

{{- define "switchyard.postgresEnv" -}}
{{- $postgres := .Values.postgres }}
{{- if eq $postgres.mode "trial" }}
- name: SWITCHYARD_DATABASE_URL
  value: postgres://switchyard@{{ include "switchyard.fullname" . }}-postgres:5432/switchyard
- name: PGPASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "switchyard.passwordSecret" (list . "postgres") | quote }}, key: password}}
- {name: PGSSLMODE, value: disable}
{{- else if eq $postgres.mode "cnpg" }}
- name: SWITCHYARD_DATABASE_URL
  valueFrom: {secretKeyRef: {name: {{ $postgres.cnpg.appSecret | default (printf "%s-app" $postgres.cnpg.cluster) | quote }}, key: uri}}
- {name: PGSSLMODE, value: verify-full}
{{- else }}
- name: SWITCHYARD_DATABASE_URL
  {{ include "switchyard.externalUrl" $postgres.external }}
{{- if $postgres.external.passwordSecret.name }}
- name: PGPASSWORD
  valueFrom: {secretKeyRef: {{ toJson $postgres.external.passwordSecret }}}
{{- end }}
- {name: PGSSLMODE, value: {{ $postgres.external.sslMode }}}
{{- end }}
{{- end }}

{{- define "switchyard.natsEnv" -}}
{{- if eq .Values.nats.mode "trial" }}
- name: NATS_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "switchyard.passwordSecret" (list . "nats") | quote }}, key: password}}
- name: SWITCHYARD_NATS_URL
  value: nats://switchyard:$(NATS_PASSWORD)@{{ include "switchyard.fullname" . }}-nats:4222
{{- else if eq .Values.nats.mode "external" }}
- name: SWITCHYARD_NATS_URL
  {{ include "switchyard.externalUrl" .Values.nats.external }}
{{- end }}
{{- end }}

{{/* The kubelet reads $(NAME) in a value as a variable, and $$ as $. */}}
{{- define "switchyard.externalUrl" -}}
{{- if .url -}}
value: {{ replace "$" "$$" .url | quote }}
{{- else -}}
valueFrom: {secretKeyRef: {{ toJson .urlSecret }}}
{{- end }}
{{- end }}
