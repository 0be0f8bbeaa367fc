apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "codeindex.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "codeindex.labels" . | nindent 4 }}
spec:
  # One operator at a time. Searches go on while it is down; only new syncs wait.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "codeindex.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "codeindex.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "codeindex.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "codeindex.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - {{ printf "--image=%s" (include "codeindex.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- with .Values.watchNamespace }}
            - {{ printf "--namespace=%s" . | quote }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
