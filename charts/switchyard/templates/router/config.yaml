apiVersion: v1
kind: ConfigMap
{{ include "switchyard.metadata" (dict "root" . "component" "router") }}
data:
  relayfabric.yaml: {{ toPrettyJson .Values.config | toYaml | indent 2 | trim }}
