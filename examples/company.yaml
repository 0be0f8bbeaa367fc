# Several hosts, webhooks, single sign-on and agents in the cluster. Create each Secret that it names beside it.
apiVersion: codeindex.dev/v1alpha1
kind: CodeIndex
metadata:
  name: acme
spec:
  interval: 15m # webhooks bring pushes at once, so this is only a safety net
  sources:
    - name: github # its repositories are named github/<owner>/<repository>
      github: {}
      secretRef: {name: github-reader}
      owners: [acme]
      forks: false
      exclude: ["-sandbox$"]
      branches: ["release/*"]
      webhook: {secretRef: {name: github-hook}} # served at /hooks/github
    - name: gitlab
      gitlab: {url: "https://gitlab.acme.example"}
      secretRef: {name: gitlab-reader}
      caSecretRef: {name: acme-ca}
      owners: [payments, platform]
    - name: vendor
      git: {url: "https://git.vendor.example", repos: [sdk/core.git]}
  files:
    exclude: ["*.pem", ".env"]
  access:
    issuers:
      - name: sso
        url: https://sso.acme.example/realms/acme
        audiences: ["https://code.acme.example/mcp"]
    tokens:
      - {name: ci, secretRef: {name: ci-token}}
    grants:
      - to: {issuer: sso} # everyone who can sign in
        repos: ["github/acme/*", "vendor/**", "gitlab/{claims.groups}/**"]
      - to: {serviceAccount: agents/reviewer} # see agent-pod.yaml
        repos: ["gitlab/platform/**"]
      - to: {token: ci}
        repos: ["**"]
  server: {url: "https://code.acme.example/mcp"}
  storage: {size: 100Gi}
