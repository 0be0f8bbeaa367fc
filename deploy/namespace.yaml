apiVersion: v1
kind: Namespace
metadata:
  name: codeindex
  labels:
    pod-security.kubernetes.io/enforce: restricted
