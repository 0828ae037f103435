{{- if eq .Values.postgres.mode "trial" }}
{{- $trial := .Values.postgres.trial }}
{{- $workload := dict "root" . "component" "postgres" "values" $trial "port" 5432 }}
{{- $container := include "switchyard.container" (dict "root" . "image" $trial.image "resources" $trial.resources) }}
{{ include "switchyard.trialService" $workload }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "switchyard.metadata" $workload }}
spec:
  {{- include "switchyard.trialSet" $workload | nindent 2 }}
  template:
    {{- include "switchyard.podMetadata" $workload | nindent 4 }}
    spec:
      {{- include "switchyard.podSpec" $workload | nindent 6 }}
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: init
          {{- $container | nindent 10 }}
          command: [sh, -c]
          args:
            - | {{- .Files.Get "files/init-postgres.sh" | trim | nindent 14 }}
          env:
            - {name: PGDATA, value: /data/postgres}
            - {name: PASSWORD_FILE, value: /etc/switchyard/password}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: password, mountPath: /etc/switchyard, readOnly: true}
      containers:
        - name: postgres
          {{- $container | nindent 10 }}
          command: [postgres]
          args: ["--listen_addresses=*", --unix_socket_directories=/tmp, --max_connections=200]
          env:
            - {name: PGDATA, value: /data/postgres}
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: switchyard}
          ports:
            - {name: postgres, containerPort: 5432, protocol: TCP}
          {{- /* No liveness probe: a restart would only begin a long recovery again. */}}
          readinessProbe:
            exec: {command: [pg_isready, --quiet]}
            periodSeconds: 3
            timeoutSeconds: 5
          {{- /* On SIGTERM alone, Postgres waits for its clients to leave, and routers never do. */}}
          lifecycle:
            preStop:
              exec: {command: [pg_ctl, stop, --mode=fast, --no-wait]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
        - name: password
          secret:
            secretName: {{ include "switchyard.passwordSecret" (list . "postgres") | quote }}
            defaultMode: 288 # 0440
            items: [{key: password, path: password}]
{{- end }}
