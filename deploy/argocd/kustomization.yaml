# Teaches Argo CD the health of a CodeIndex. Add it to `components` in the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files: [resource.customizations.health.codeindex.dev_CodeIndex=health.lua]
    options: {disableNameSuffixHash: true}
