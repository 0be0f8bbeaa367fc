# The operator, from a copy of this repository, and your CodeIndexes, from a repository of your own.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: codeindex
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.acme.example/platform/codeindex.git
    targetRevision: main
    path: charts/codeindex
    helm:
      valuesObject:
        image: {repository: registry.acme.example/codeindex}
  destination: {server: "https://kubernetes.default.svc", namespace: codeindex}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: code-search
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.acme.example/platform/gitops.git
    targetRevision: main
    path: code-search
  destination: {server: "https://kubernetes.default.svc", namespace: code-search}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # The CRD comes with the other Application, perhaps a moment later.
    syncOptions: [CreateNamespace=true, SkipDryRunOnMissingResource=true]
    retry: {limit: 10}
