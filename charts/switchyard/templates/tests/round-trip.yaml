{{- /* The Route is a resource like any other, so the test covers the operator too. */}}
{{- $route := printf "%s-test" (include "switchyard.fullname" .) }}
{{- $first := dict "helm.sh/hook" "test" "helm.sh/hook-weight" "0" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- /* A pod that failed stays, for its log. */}}
{{- $second := dict "helm.sh/hook" "test" "helm.sh/hook-weight" "1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: switchyard.dev/v1alpha1
kind: Route
{{ include "switchyard.metadata" (dict "root" . "component" "test" "annotations" $first) }}
spec:
  sources: ["api:{{ $route }}-in"]
  destinations: ["api:{{ $route }}-out"]
---
apiVersion: v1
kind: Pod
{{ include "switchyard.metadata" (dict "root" . "component" "test" "annotations" $second) }}
spec:
  {{- include "switchyard.podSpec" (dict "root" . "component" "test" "values" (omit .Values.router "affinity" "topologySpreadConstraints")) | nindent 2 }}
  restartPolicy: Never
  activeDeadlineSeconds: 280
  containers:
    - name: test
      {{- $resources := dict "requests" (dict "cpu" "10m" "memory" "32Mi") "limits" (dict "cpu" "500m" "memory" "128Mi") }}
      {{- include "switchyard.container" (dict "root" . "image" .Values.image "resources" $resources) | nindent 6 }}
      command: [sh, -c]
      args:
        - | {{- .Files.Get "files/helm-test.sh" | trim | nindent 10 }}
      env:
        - {name: SWITCHYARD_URL, value: {{ include "switchyard.adminUrl" . | quote }}}
        - {name: SWITCHYARD_TOKEN_FILE, value: /etc/switchyard/token}
        - {name: CA_FILE, value: /etc/switchyard/ca.crt}
        - {name: ROUTE, value: {{ $route }}}
        - {name: PATIENCE_SECONDS, value: "60"}
        - name: RUN_ID
          valueFrom: {fieldRef: {fieldPath: metadata.uid}}
      volumeMounts:
        - {name: admin, mountPath: /etc/switchyard, readOnly: true}
  volumes:
    - name: admin
      projected:
        defaultMode: 288 # 0440
        sources:
          - secret:
              name: {{ include "switchyard.tokenSecret" . | quote }}
              items: [{key: token, path: token}]
          - secret:
              name: {{ include "switchyard.tlsSecret" . | quote }}
              items: [{key: ca.crt, path: ca.crt}]
              optional: true
