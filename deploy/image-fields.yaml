# Lets an overlay's `images` also reach CODEINDEX_IMAGE, the image that the operator gives to its pods.
images:
  - {kind: Deployment, path: spec/template/spec/containers/env/value}
