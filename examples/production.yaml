# What a platform team usually adds to gitea.yaml. docs/install.md explains each part.
apiVersion: codeindex.dev/v1alpha1
kind: CodeIndex
metadata:
  name: acme
spec:
  sources:
    - name: git
      gitea: {url: "https://git.acme.example"}
      secretRef: {name: git-reader}
      webhook: {secretRef: {name: git-hook}}
  access:
    tokens:
      - {name: agent, secretRef: {name: agent-token}}
    grants:
      - {to: {token: agent}, repos: ["**"]}
  server:
    url: https://code.acme.example/mcp
    expose:
      ingress: {className: nginx, tlsSecretRef: {name: code-tls}}
      annotations: {cert-manager.io/cluster-issuer: letsencrypt}
  networkPolicy:
    from:
      - namespaceSelector:
          matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [agents, ingress-nginx]}]
    metricsFrom:
      - namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: monitoring}
  storage: {size: 100Gi}  # className chooses a StorageClass, and cannot be changed later
  resources:
    zoekt:
      requests: {cpu: 1, memory: 8Gi}
    sync:
      requests: {cpu: 1, memory: 2Gi}
      limits: {cpu: 8}
  pods:
    labels: {team: developer-tools}
    nodeSelector: {pool: search}
    tolerations: [{key: pool, value: search, effect: NoSchedule}]
