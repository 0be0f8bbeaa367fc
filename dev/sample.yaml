# The Tiltfile's CodeIndex. seed.sh makes the Secret `sample-gitea`.
apiVersion: v1
kind: Secret
metadata: {name: sample-agent, namespace: codeindex}
stringData: {token: for-development-only}
---
apiVersion: codeindex.dev/v1alpha1
kind: CodeIndex
metadata: {name: sample, namespace: codeindex}
spec:
  interval: 1m
  sources:
    - name: git
      gitea: {url: "http://gitea.codeindex.svc:3000"}
      secretRef: {name: sample-gitea}
      webhook: {secretRef: {name: sample-agent}}
  access:
    tokens:
      - {name: agent, secretRef: {name: sample-agent}}
    grants:
      - {to: {token: agent}, repos: ["**"]}
  storage: {size: 1Gi, retain: false}
