{{- /* As templates, since Helm never upgrades a chart's crds/ folder. files/crds links to the generated ones. */}}
{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if not (include "switchyard.otherCrdOwner" (list $ $crd.metadata.name)) }}
{{- /* Deleting a definition would delete every resource of its kind, in every namespace. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $common := include "switchyard.metadata" (dict "root" $ "component" "crds" "annotations" $keep) | fromYaml }}
{{- $_ := merge $crd.metadata (pick $common.metadata "labels" "annotations") }}
---
{{ toYaml $crd }}
{{- end }}
{{- else }}
{{- fail "crds.enabled: files/crds is empty; use a checkout with symbolic links, or a chart made by `helm package`" }}
{{- end }}
{{- end }}
