{{- define "codeindex.name" -}}
{{- if contains "codeindex" .Release.Name -}}
{{ .Release.Name }}-operator
{{- else -}}
{{ .Release.Name }}-codeindex-operator
{{- end -}}
{{- end -}}

{{- define "codeindex.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end -}}

{{- define "codeindex.selector" -}}
app.kubernetes.io/name: codeindex
app.kubernetes.io/component: operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "codeindex.labels" -}}
{{ include "codeindex.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}
