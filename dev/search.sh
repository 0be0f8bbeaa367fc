#!/usr/bin/env bash
# Waits for the Tiltfile's sample, and fails unless a search finds this project's own code in it.
set -euo pipefail

kubectl --namespace codeindex wait codeindex/sample --for=condition=Ready --timeout=5m
kubectl --namespace codeindex exec deployment/sample-0-0 --container server -- sh -c \
  'CODEINDEX_URL=http://127.0.0.1:8080/mcp CODEINDEX_TOKEN=for-development-only codeindex search sym:next_sync' |
  grep -A1 'git/dev/codeindex.* crds/src/schedule.rs'
