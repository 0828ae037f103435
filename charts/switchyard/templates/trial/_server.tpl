{{/* A trial server's Service. Takes root, component and port. It has an address of its own, which outlives the pod. */}}
{{- define "switchyard.trialService" -}}
apiVersion: v1
kind: Service
{{ include "switchyard.metadata" . }}
spec:
  selector: {{- include "switchyard.selector" (list .root .component) | nindent 4 }}
  ports:
    - {name: {{ .component }}, port: {{ .port }}, targetPort: {{ .component }}, protocol: TCP}
{{- end }}

{{/* A trial server's StatefulSet, but for its pod. Takes root, component and values. */}}
{{- define "switchyard.trialSet" -}}
replicas: 1
serviceName: {{ include "switchyard.fullname" .root }}-{{ .component }}
selector:
  matchLabels: {{- include "switchyard.selector" (list .root .component) | nindent 4 }}
volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .values.storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ quote .values.storage.size }}}
{{- end }}
