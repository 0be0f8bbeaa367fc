# One image runs the operator, the search pods and the sync Jobs. Build it from the Dockerfile.
image:
  # With its registry, such as registry.example/tools/codeindex.
  repository: codeindex
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry}]. Each index's pods look for the same names in their own namespace.
imagePullSecrets: []

crd:
  # Install and upgrade the CodeIndex CRD with the chart. Uninstalling always keeps it, because deleting it
  # would delete every CodeIndex.
  install: true

# Reconcile only these namespaces, which must exist, with a Role in each instead of a ClusterRole. Empty means all.
watchNamespaces: []

# The operator's own pod. An index's pods are set in its CodeIndex.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}

# The first two need the Prometheus Operator, which often takes only objects with a label such as `release`.
monitoring:
  # Scrape the operator and every search pod.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # Alerts, as a PrometheusRule.
  rules:
    enabled: false
    labels: {}
    # Added to every alert, for routing.
    alertLabels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where your people can read docs/operations.md. Each alert links to its section there.
    runbookUrl: docs/operations.md
  # The dashboard, as a ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    # Defaults to the release's.
    namespace: ""
