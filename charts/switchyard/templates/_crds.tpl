{{/*
The release that the named definition belongs to, if it exists and is not this one's. Takes (list $ NAME).
Definitions serve the whole cluster, so a backbone in a second namespace leaves them to the first.
*/}}
{{- define "switchyard.otherCrdOwner" -}}
{{- $root := first . }}
{{- if not $root.Values.crds.adopt }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (last .) }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" . }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . }}
{{- if not $release -}}
something other than Helm
{{- else if or (ne $release $root.Release.Name) (ne $namespace $root.Release.Namespace) -}}
the release {{ $release }} in {{ $namespace }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
