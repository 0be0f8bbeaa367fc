# The operator without Helm. docs/install.md has the overlay that names your image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../crds, namespace.yaml, operator.yaml]
configurations: [image-fields.yaml]
