{{- $name := include "codeindex.name" . }}
{{- $labels := include "codeindex.labels" . | fromYaml }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | trunc 63 | trimSuffix "-" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector: {{- include "codeindex.selector" $ | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- /* Without honorLabels, what the operator says of an index would be filed under the operator's namespace. */}}
{{- $endpoint := dict "port" "metrics" "interval" .interval "honorLabels" true }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge dict .labels $labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ $.Release.Namespace | quote }}]
  selector:
    matchLabels: {{- include "codeindex.selector" $ | nindent 6 }}
  endpoints: {{- list $endpoint | toYaml | nindent 4 }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}-indexes
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge dict .labels $labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    {{- with $.Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/managed-by: codeindex
      app.kubernetes.io/component: search
  endpoints: {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.rules }}
{{- if .enabled }}
{{- $file := $.Files.Get "monitoring/alerts.yaml" | fromYaml }}
{{- $settings := . }}
{{- range $group := $file.groups }}
{{- $kept := list }}
{{- range $group.rules }}
{{- $_ := .annotations.runbook_url | replace "docs/operations.md" $settings.runbookUrl | set .annotations "runbook_url" }}
{{- $_ := merge dict $settings.alertLabels .labels | set . "labels" }}
{{- if not (has .alert $settings.disabled) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge dict .labels $labels | toYaml | nindent 4 }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{- merge dict .labels $labels | toYaml | nindent 4 }}
data:
  codeindex.json: | {{- $.Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
