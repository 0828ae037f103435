{{/* Takes (list $ COMPONENT). */}}
{{- define "switchyard.selector" -}}
app.kubernetes.io/name: {{ include "switchyard.name" (first .) | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes root and component. Optional: suffix (the component) or a whole name, labels, annotations. */}}
{{- define "switchyard.metadata" -}}
{{- $root := .root }}
{{- $own := include "switchyard.selector" (list $root .component) | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ = set $own "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $_ = set $own "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63) -}}
metadata:
  name: {{ .name | default (printf "%s-%s" (include "switchyard.fullname" $root) (.suffix | default .component)) | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- merge $own (.labels | default dict) $root.Values.commonLabels | toYaml | nindent 4 }}
  {{- with merge dict (.annotations | default dict) $root.Values.commonAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/*
Takes root, component, values (the workload's), and optionally annotations.
A pod has no version label, or each upgrade of the chart would restart the database.
*/}}
{{- define "switchyard.podMetadata" -}}
{{- $selector := include "switchyard.selector" (list .root .component) | fromYaml -}}
metadata:
  labels: {{- merge $selector .values.podLabels .root.Values.commonLabels | toYaml | nindent 4 }}
  {{- with merge dict (.annotations | default dict) .values.podAnnotations .root.Values.commonAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* What all pods' specs share. Takes root, component and values. */}}
{{- define "switchyard.podSpec" -}}
automountServiceAccountToken: {{ eq .component "operator" }}
{{- /* A Service named switchyard-x would become variables named SWITCHYARD_X_*. */}}
enableServiceLinks: false
securityContext: {{- include "switchyard.withoutNulls" .values.podSecurityContext | nindent 2 }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field, $value := pick .values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- with .values.topologySpreadConstraints }}
{{- $ownPods := dict "matchLabels" (include "switchyard.selector" (list $.root $.component) | fromYaml) }}
topologySpreadConstraints:
  {{- range . }}
  - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $ownPods) | toYaml | nindent 4 | trim }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What all containers share. Takes root, image and resources. */}}
{{- define "switchyard.container" -}}
image: {{ include "switchyard.image" (list .root .image) | quote }}
imagePullPolicy: {{ .image.pullPolicy }}
securityContext: {{- include "switchyard.withoutNulls" .root.Values.securityContext | nindent 2 }}
resources: {{- toYaml (.resources | default dict) | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Helm drops a default that is set to null, but not in every version when the chart is a dependency. */}}
{{- define "switchyard.withoutNulls" -}}
{{- $kept := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $kept $key $value }}{{ end }}
{{- end }}
{{- toYaml $kept }}
{{- end }}

{{/* The chart's entries and then the user's. Takes own (a YAML list), extra, and value (the name of extra). */}}
{{- define "switchyard.extended" -}}
{{- $all := fromYamlArray .own }}
{{- range $entry := .extra }}
{{- range $all }}
{{- if eq .name $entry.name }}{{ fail (printf "%s: the name %s is taken" $.value .name) }}{{ end }}
{{- end }}
{{- $all = append $all $entry }}
{{- end }}
{{- toYaml $all }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "switchyard.disruptionBudget" -}}
{{- $budget := (get (first .).Values (last .)).podDisruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "switchyard.metadata" (dict "root" (first .) "component" (last .)) }}
spec:
  maxUnavailable: {{ toJson $budget.maxUnavailable }}
  {{- /* With Postgres down no router is ready, which must not stop a node's drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "switchyard.selector" . | nindent 6 }}
{{- end }}
{{- end }}
