{{- include "switchyard.check" . }}
{{- /* Two operators would fight over a namespace's resources. This name is the same in every release, so two collide. */}}
{{- $name := "switchyard-backbone" }}
{{- $holder := dig "data" "release" .Release.Name (lookup "v1" "ConfigMap" .Release.Namespace $name) }}
{{- if ne $holder .Release.Name }}
{{- fail (printf "a namespace holds one backbone, and %s has the release %s; upgrade that, or install into another namespace" .Release.Namespace $holder) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{ include "switchyard.metadata" (dict "root" . "component" "operator" "name" $name) }}
data:
  release: {{ .Release.Name | quote }}
