# Serves Git repositories on this machine: `codeindex up -f local.yaml -f token.yaml`. `make run` fills in the URL and
# writes the token's Secret:
#
#   apiVersion: v1
#   kind: Secret
#   metadata: {name: agent-token}
#   stringData: {token: <the output of `openssl rand -hex 24`>}
apiVersion: codeindex.dev/v1alpha1
kind: CodeIndex
metadata:
  name: example
spec:
  interval: 10s
  sources:
    - name: local
      git:
        url: 'file:///path/to/repositories'
        repos: [codeindex]
  access:
    tokens:
      - name: agent
        secretRef: {name: agent-token}
    grants:
      - to: {token: agent}
        repos: ["**"]
