{{/* Values that contradict each other. What is wrong with one value alone is for values.schema.json. */}}
{{- define "switchyard.check" -}}
{{- include "switchyard.checkNames" . }}
{{- include "switchyard.checkListeners" . }}
{{- include "switchyard.checkFederation" . }}
{{- include "switchyard.checkWorkloads" . }}
{{- include "switchyard.checkBackends" . }}
{{- include "switchyard.checkMonitoring" . }}
{{- end }}

{{- define "switchyard.checkNames" -}}
{{- if not (regexMatch "^[a-z]" (include "switchyard.fullname" .)) }}
{{- fail "fullnameOverride: set it, since a Service's name must start with a letter and this release's does not" }}
{{- end }}
{{- $v := .Values }}
{{- $labels := dict "commonLabels" $v.commonLabels "router.podLabels" $v.router.podLabels "operator.podLabels" $v.operator.podLabels "postgres.trial.podLabels" $v.postgres.trial.podLabels "nats.trial.podLabels" $v.nats.trial.podLabels "serviceMonitor.labels" $v.serviceMonitor.labels "alerts.labels" $v.alerts.labels "dashboard.labels" ($v.dashboard.labels | default dict) }}
{{- range $value, $given := $labels }}
{{- range list "name" "instance" "component" "managed-by" }}
{{- if hasKey $given (printf "app.kubernetes.io/%s" .) }}
{{- fail (printf "%s: app.kubernetes.io/%s is the chart's own label" $value .) }}
{{- end }}
{{- end }}
{{- end }}
{{- if and $v.crds.adopt (not $v.crds.enabled) }}
{{- fail "crds.adopt: needs crds.enabled" }}
{{- end }}
{{- end }}

{{- define "switchyard.checkListeners" -}}
{{- with .Values.admin.tls }}
{{- if and .existingSecret .certManager.enabled }}
{{- fail "admin.tls.existingSecret: give it or admin.tls.certManager.enabled, not both" }}
{{- else if and .existingSecret .extraNames }}
{{- fail "admin.tls.extraNames: cannot be added to the certificate in admin.tls.existingSecret" }}
{{- else if and .certManager.enabled (not .certManager.issuerRef.name) }}
{{- fail "admin.tls.certManager.issuerRef.name: name the issuer of the admin certificate" }}
{{- else if and .certManager.issuerRef (not .certManager.enabled) }}
{{- fail "admin.tls.certManager.issuerRef: needs admin.tls.certManager.enabled" }}
{{- end }}
{{- end }}
{{- with .Values.admin.clients }}
{{- if and .roles (not .caSecret.name) }}
{{- fail "admin.clients.caSecret.name: name the authority of the clients in admin.clients.roles" }}
{{- else if and .caSecret.name (not .roles) }}
{{- fail "admin.clients.roles: give some client a role, or leave out admin.clients.caSecret" }}
{{- end }}
{{- end }}
{{- with .Values.public }}
{{- if and .ingress.enabled (not .enabled) }}
{{- fail "public.ingress.enabled: needs public.enabled" }}
{{- else if and .gateway.enabled (not .enabled) }}
{{- fail "public.gateway.enabled: needs public.enabled" }}
{{- else if and .ingress.enabled (not .ingress.hosts) }}
{{- fail "public.ingress.hosts: name at least one host" }}
{{- else if and .gateway.enabled (not .gateway.parentRefs) }}
{{- fail "public.gateway.parentRefs: name at least one Gateway" }}
{{- end }}
{{- end }}
{{- range $name, $listener := pick .Values "admin" "public" "quic" "noise" }}
{{- range $field, $_ := pick $listener.service "nodePort" "externalTrafficPolicy" }}
{{- if eq $listener.service.type "ClusterIP" }}
{{- fail (printf "%s.service.%s: needs the type NodePort or LoadBalancer" $name $field) }}
{{- end }}
{{- end }}
{{- range $field, $_ := pick $listener.service "loadBalancerClass" "loadBalancerSourceRanges" }}
{{- if ne $listener.service.type "LoadBalancer" }}
{{- fail (printf "%s.service.%s: needs the type LoadBalancer" $name $field) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "switchyard.checkFederation" -}}
{{- $federation := .Values.config.federation | default dict }}
{{- if hasKey $federation "listen" }}
{{- fail "config.federation.listen: set quic.enabled and noise.enabled instead" }}
{{- else if hasKey $federation "peers" }}
{{- fail "config.federation.peers: apply these as FederationPeer resources" }}
{{- else if and (eq (toString (.Values.config.discovery).mode) "public") (not (.Values.config.node).public) }}
{{- fail "config.discovery.mode: public needs config.node.public" }}
{{- end }}
{{- range $federation.addresses }}
{{- $needed := ternary (list (first (splitList "://" .))) (list "quic" "noise") (contains "://" .) }}
{{- if not (or (and (has "quic" $needed) $.Values.quic.enabled) (and (has "noise" $needed) $.Values.noise.enabled)) }}
{{- fail (printf "config.federation.addresses: nothing would answer at %s; set %s.enabled" . (join ".enabled or " $needed)) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "switchyard.checkWorkloads" -}}
{{- $router := .Values.router }}
{{- if $router.autoscaling.enabled }}
{{- if gt (int $router.autoscaling.minReplicas) (int $router.autoscaling.maxReplicas) }}
{{- fail "router.autoscaling.minReplicas: is more than router.autoscaling.maxReplicas" }}
{{- else if not (or (($router.resources).requests).cpu (($router.resources).limits).cpu) }}
{{- fail "router.resources.requests.cpu: router.autoscaling measures against it, so set it" }}
{{- end }}
{{- end }}
{{- with .Values.operator.serviceAccount }}
{{- if not (or .create .name) }}
{{- fail "operator.serviceAccount.name: name the account, or set operator.serviceAccount.create" }}
{{- else if and .annotations (not .create) }}
{{- fail "operator.serviceAccount.annotations: needs operator.serviceAccount.create" }}
{{- end }}
{{- end }}
{{- if or (hasKey .Values.config "routes") (hasKey .Values.config "plugins") }}
{{- fail "config.routes, config.plugins: apply these as Route and Adapter resources" }}
{{- else if and .Values.config.ttl_default_secs (.Values.config.ttl).default }}
{{- fail "config.ttl_default_secs: give it or config.ttl.default, not both" }}
{{- end }}
{{- end }}

{{- define "switchyard.checkMonitoring" -}}
{{- $v := .Values }}
{{- if and $v.alerts.enabled (not $v.serviceMonitor.enabled) }}
{{- fail "alerts.enabled: needs serviceMonitor.enabled" }}
{{- else if and $v.router.autoscaling.targetDueBacklog (not (and $v.router.autoscaling.enabled $v.serviceMonitor.enabled)) }}
{{- fail "router.autoscaling.targetDueBacklog: needs router.autoscaling.enabled and serviceMonitor.enabled" }}
{{- end }}
{{- range $v.alerts.without }}
{{- if not (contains (printf "- alert: %s\n" .) ($.Files.Get "files/alerts.yaml")) }}
{{- fail (printf "alerts.without: there is no alert named %s" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "switchyard.checkBackends" -}}
{{- range $name, $backend := pick .Values "postgres" "nats" }}
{{- $external := $backend.external }}
{{- if eq $backend.mode "external" }}
{{- if eq (empty $external.url) (empty $external.urlSecret.name) }}
{{- fail (printf "%s.external.url: give either it or %s.external.urlSecret.name" $name $name) }}
{{- end }}
{{- if and $.Values.networkPolicy.enabled (not $.Values.networkPolicy.routerEgress) }}
{{- fail (printf "networkPolicy.routerEgress: add a rule that lets the routers reach %s.external" $name) }}
{{- end }}
{{- else }}
{{- range $field, $value := omit $external "sslMode" }}
{{- if or (and (kindIs "map" $value) $value.name) (and (kindIs "string" $value) $value) }}
{{- fail (printf "%s.external.%s: needs %s.mode=external" $name $field $name) }}
{{- end }}
{{- end }}
{{- end }}
{{- if and $backend.trial.existingSecret (ne $backend.mode "trial") }}
{{- fail (printf "%s.trial.existingSecret: needs %s.mode=trial" $name $name) }}
{{- end }}
{{- end }}
{{- /* These are not for the schema, whose errors would quote the password. */}}
{{- with .Values.nats.external.url }}
{{- if contains "@" . }}
{{- fail "nats.external.url: a URL with credentials belongs in nats.external.urlSecret" }}
{{- else if not (regexMatch "^(nats|tls)://[^\\s,]+(, ?(nats|tls)://[^\\s,]+)*$" .) }}
{{- fail "nats.external.url: write it like tls://host:4222, with commas between servers" }}
{{- end }}
{{- end }}
{{- with .Values.postgres }}
{{- if regexMatch "://[^@/]*:[^@]*@|[?&]password=" .external.url }}
{{- fail "postgres.external.url: the password belongs in postgres.external.passwordSecret" }}
{{- else if and .external.url (not (regexMatch "^postgres(ql)?://\\S+$" .external.url)) }}
{{- fail "postgres.external.url: write it like postgres://user@host:5432/database" }}
{{- else if regexMatch "[?&]ssl-?mode=" .external.url }}
{{- fail "postgres.external.url: give its sslmode as postgres.external.sslMode" }}
{{- else if and (ne .mode "external") (ne .external.sslMode "verify-full") }}
{{- fail "postgres.external.sslMode: needs postgres.mode=external" }}
{{- else if and .external.caSecret.name (not (hasPrefix "verify-" .external.sslMode)) }}
{{- fail "postgres.external.caSecret: needs postgres.external.sslMode verify-ca or verify-full" }}
{{- else if and .external.clientCertSecret (eq .external.sslMode "disable") }}
{{- fail "postgres.external.clientCertSecret: needs TLS, which postgres.external.sslMode turns off" }}
{{- else if and (eq .mode "cnpg") (not .cnpg.cluster) }}
{{- fail "postgres.cnpg.cluster: name the CloudNativePG Cluster" }}
{{- end }}
{{- range $field, $value := .cnpg }}
{{- if and $value (ne $.Values.postgres.mode "cnpg") }}
{{- fail (printf "postgres.cnpg.%s: needs postgres.mode=cnpg" $field) }}
{{- end }}
{{- end }}
{{- end }}
{{- /* The trial server takes 200 connections, a router opens 12, and an upgrade adds routers. */}}
{{- $scaling := .Values.router.autoscaling }}
{{- if and (eq .Values.postgres.mode "trial") (gt (int (ternary $scaling.maxReplicas .Values.router.replicas $scaling.enabled)) 12) }}
{{- fail (printf "%s: the trial Postgres serves at most 12 routers" (ternary "router.autoscaling.maxReplicas" "router.replicas" $scaling.enabled)) }}
{{- end }}
{{- end }}
