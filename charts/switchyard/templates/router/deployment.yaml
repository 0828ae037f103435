{{- $router := .Values.router }}
{{- $workload := dict "root" . "component" "router" "values" $router }}
{{- $settings := dict "checksum/config" (toJson .Values.config | sha256sum) }}
apiVersion: apps/v1
kind: Deployment
{{ include "switchyard.metadata" $workload }}
spec:
  {{- if not $router.autoscaling.enabled }}
  replicas: {{ $router.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "switchyard.selector" (list . "router") | nindent 6 }}
  template:
    {{- include "switchyard.podMetadata" (merge (dict "annotations" $settings) $workload) | nindent 4 }}
    spec:
      {{- include "switchyard.podSpec" $workload | nindent 6 }}
      {{- /* A drain takes 75 seconds at worst. */}}
      terminationGracePeriodSeconds: {{ add $router.shutdownDelaySeconds 85 }}
      containers:
        - name: router
          {{- include "switchyard.container" (dict "root" . "image" .Values.image "resources" $router.resources) | nindent 10 }}
          command: [switchyardd]
          env: {{- include "switchyard.extended" (dict "own" (include "switchyard.routerEnv" .) "extra" $router.extraEnv "value" "router.extraEnv") | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9090, protocol: TCP}
            {{- range include "switchyard.listeners" . | fromJsonArray }}
            - {name: {{ .name }}, containerPort: {{ .port }}, protocol: {{ .protocol }}}
            {{- end }}
          {{- /* A router listens only once it has reached Postgres, and a restart would not bring Postgres back. */}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 86400
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with $router.shutdownDelaySeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/relayfabric}
            - {name: config, mountPath: /etc/switchyard/config, readOnly: true}
            {{- range include "switchyard.routerSecrets" . | fromYamlArray }}
            - {name: {{ .name }}, mountPath: /etc/switchyard/{{ .name }}, readOnly: true}
            {{- end }}
            {{- with $router.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes: {{- include "switchyard.extended" (dict "own" (include "switchyard.routerVolumes" .) "extra" $router.extraVolumes "value" "router.extraVolumes") | nindent 8 }}
{{- include "switchyard.disruptionBudget" (list . "router") }}
