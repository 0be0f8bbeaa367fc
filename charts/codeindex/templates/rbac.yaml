{{- $name := include "codeindex.name" . }}
{{- $labels := include "codeindex.labels" . }}
{{- $kind := empty .Values.watchNamespaces | ternary "ClusterRole" "Role" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
---
# Nothing on Secrets, and no way into a pod. Server-side apply needs both `create` and `patch`.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [codeindex.dev]
    resources: [codeindexes]
    verbs: [get, list, watch]
  - apiGroups: [codeindex.dev]
    resources: [codeindexes/status]
    verbs: [patch]
  # A claim is deleted only when its cell is scaled away and `storage.retain` is false.
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, serviceaccounts, services]
    verbs: [get, list, watch, create, patch, delete]
  # A pending pod that a drain has stranded is deleted, so that the scheduler tries a new one.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch, create, patch, delete]
  # Without `escalate` and `bind`, the operator can hand on only rights that it holds itself.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- if empty .Values.watchNamespaces }}
{{- $reading := list "get" "list" "watch" }}
{{- range $role, $verbs := dict "view" $reading "edit" (concat $reading (list "create" "update" "patch" "delete")) }}
---
# Extends the cluster's own role `{{ $role }}` to CodeIndexes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [codeindex.dev]
    resources: [codeindexes]
    verbs: [{{ join ", " $verbs }}]
{{- end }}
{{- end }}
