apiVersion: v2
name: codeindex
description: An operator that gives coding agents fresh, access-controlled search over your Git hosts
type: application
version: 0.1.0
appVersion: 0.1.0
# Search pods use a sidecar container and a `sleep` hook.
kubeVersion: ">=1.30.0-0"
keywords: [code-search, mcp, zoekt]
