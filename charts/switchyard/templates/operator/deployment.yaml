{{- $operator := .Values.operator }}
{{- $workload := dict "root" . "component" "operator" "values" $operator }}
apiVersion: apps/v1
kind: Deployment
{{ include "switchyard.metadata" $workload }}
spec:
  replicas: {{ $operator.replicas }}
  selector:
    matchLabels: {{- include "switchyard.selector" (list . "operator") | nindent 6 }}
  template:
    {{- include "switchyard.podMetadata" $workload | nindent 4 }}
    spec:
      {{- include "switchyard.podSpec" $workload | nindent 6 }}
      serviceAccountName: {{ include "switchyard.operatorAccount" . | quote }}
      containers:
        {{- /* It mounts none of the backbone's Secrets, since it may have to create them first. */}}
        - name: operator
          {{- include "switchyard.container" (dict "root" . "image" .Values.image "resources" $operator.resources) | nindent 10 }}
          command: [switchyard-operator]
          args: {{- include "switchyard.operatorArgs" . | nindent 12 }}
          env: {{- include "switchyard.extended" (dict "own" (include "switchyard.operatorEnv" .) "extra" $operator.extraEnv "value" "operator.extraEnv") | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9090, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with $operator.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $operator.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- include "switchyard.disruptionBudget" (list . "operator") }}
