apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [codeindex.yaml]
# Deleting the CRD would delete every CodeIndex.
commonAnnotations:
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
  kustomize.toolkit.fluxcd.io/prune: disabled
