# An agent in the cluster needs no Secret. It sends the token in /var/run/codeindex/token as its bearer token, reading
# the file for each call because the kubelet renews it. company.yaml has the grant for this account, so
# apply it in the namespace agents, after `kubectl create serviceaccount reviewer`.
apiVersion: v1
kind: Pod
metadata:
  name: reviewer
spec:
  serviceAccountName: reviewer
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: agent
      image: registry.acme.example/reviewer:1
      env:
        - {name: MCP_URL, value: "http://acme.codeindex.svc:8080/mcp"}
      volumeMounts:
        - {name: codeindex-token, mountPath: /var/run/codeindex, readOnly: true}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  volumes:
    - name: codeindex-token
      projected:
        sources:
          # The audience ends in the index's namespace and name.
          - serviceAccountToken: {audience: codeindex.dev/indexes/codeindex/acme, expirationSeconds: 600, path: token}
