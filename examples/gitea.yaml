# The smallest useful CodeIndex: all that one account can read on one host, for one token. It needs two Secrets:
#
#   kubectl create secret generic git-reader --from-literal=token=<the account's token>
#   kubectl create secret generic agent-token --from-literal=token="$(openssl rand -hex 32)"
apiVersion: codeindex.dev/v1alpha1
kind: CodeIndex
metadata:
  name: acme
spec:
  sources:
    - name: git
      gitea: {url: "https://git.acme.example"}
      secretRef: {name: git-reader}
  access:
    tokens:
      - {name: agent, secretRef: {name: agent-token}}
    grants:
      - {to: {token: agent}, repos: ["**"]}
