# Generated from charts/codeindex by `make generate`.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: codeindex-operator
  namespace: "codeindex"
  labels:
    app.kubernetes.io/name: codeindex
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "codeindex"
    app.kubernetes.io/version: "0.1.0"
---
# Nothing on Secrets, and no way into a pod. Server-side apply needs both `create` and `patch`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: codeindex-operator
  labels:
    app.kubernetes.io/name: codeindex
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "codeindex"
    app.kubernetes.io/version: "0.1.0"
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
# Extends the cluster's own role `edit` to CodeIndexes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: codeindex-operator-edit
  labels:
    app.kubernetes.io/name: codeindex
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "codeindex"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [codeindex.dev]
    resources: [codeindexes]
    verbs: [get, list, watch, create, update, patch, delete]
---
# Extends the cluster's own role `view` to CodeIndexes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: codeindex-operator-view
  labels:
    app.kubernetes.io/name: codeindex
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "codeindex"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [codeindex.dev]
    resources: [codeindexes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: codeindex-operator
  labels:
    app.kubernetes.io/name: codeindex
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "codeindex"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: codeindex-operator}
subjects:
  - {kind: ServiceAccount, name: codeindex-operator, namespace: "codeindex"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: codeindex-operator
  namespace: "codeindex"
  labels:
    app.kubernetes.io/name: codeindex
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "codeindex"
    app.kubernetes.io/version: "0.1.0"
spec:
  # One operator at a time. Searches go on while it is down; only new syncs wait.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: codeindex
      app.kubernetes.io/component: operator
      app.kubernetes.io/instance: "codeindex"
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/instance: codeindex
        app.kubernetes.io/name: codeindex
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: codeindex-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "codeindex:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - operator
            - --metrics=0.0.0.0:9090
            - --image-pull-policy=IfNotPresent
          env:
            # For search pods and sync Jobs.
            - name: CODEINDEX_IMAGE
              value: "codeindex:0.1.0"
          ports:
            - {name: metrics, containerPort: 9090, protocol: TCP}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
