# One image runs the operator, the search pods and the sync Jobs. Build it from the Dockerfile.
image:
  repository: codeindex
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

crd:
  # Install and upgrade the CodeIndex CRD with the chart. Uninstalling always keeps it, because deleting it
  # would delete every CodeIndex.
  install: true

# Reconcile this namespace only, with a Role instead of a ClusterRole. Empty means every namespace.
watchNamespace: ""

# The operator's own pod.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
nodeSelector: {}
tolerations: []
