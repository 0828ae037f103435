{{- if eq .Values.nats.mode "trial" }}
{{- $trial := .Values.nats.trial }}
{{- $config := .Files.Get "files/nats.conf" }}
{{- $workload := dict "root" . "component" "nats" "values" $trial "port" 4222 }}
{{ include "switchyard.trialService" $workload }}
---
apiVersion: v1
kind: ConfigMap
{{ include "switchyard.metadata" $workload }}
data:
  nats.conf: | {{- trim $config | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "switchyard.metadata" $workload }}
spec:
  {{- include "switchyard.trialSet" $workload | nindent 2 }}
  {{- /* Nothing on the volume is needed again. */}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  template:
    {{- include "switchyard.podMetadata" (merge (dict "annotations" (dict "checksum/config" (sha256sum $config))) $workload) | nindent 4 }}
    spec:
      {{- include "switchyard.podSpec" $workload | nindent 6 }}
      containers:
        {{- /* No lame-duck shutdown: there is no other server to move clients to, and routers poll meanwhile. */}}
        - name: nats
          {{- include "switchyard.container" (dict "root" . "image" $trial.image "resources" $trial.resources) | nindent 10 }}
          command: [nats-server]
          args: [--config, /etc/switchyard/nats.conf]
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: {{ include "switchyard.passwordSecret" (list . "nats") | quote }}, key: password}}
            {{- /* The server parses a variable as configuration, where a password that starts with a digit is a bad number. */}}
            - {name: QUOTED_PASSWORD, value: '"$(PASSWORD)"'}
            - name: GOMEMLIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
          ports:
            - {name: nats, containerPort: 4222, protocol: TCP}
            - {name: monitor, containerPort: 8222, protocol: TCP}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/switchyard, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "switchyard.fullname" . }}-nats}
{{- end }}
