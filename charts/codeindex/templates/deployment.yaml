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
      labels: {{- merge (include "codeindex.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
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
            - --metrics=0.0.0.0:9090
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.imagePullSecrets }}
            - {{ printf "--image-pull-secret=%s" .name | quote }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - {{ printf "--namespace=%s" . | quote }}
            {{- end }}
          env:
            # For search pods and sync Jobs.
            - name: CODEINDEX_IMAGE
              value: {{ include "codeindex.image" . | quote }}
          ports:
            - {name: metrics, containerPort: 9090, protocol: TCP}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
