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
