{{- /* A template rather than a file in crds/, which Helm never upgrades. */ -}}
{{- if .Values.crd.install }}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false")) }}
{{ .Files.Get "files/crd.yaml" | fromYaml | merge $keep | toYaml }}
{{- end }}
