#!/usr/bin/env bash
# Prints deploy/operator.yaml: the chart with its default values, without the CRD and what only Helm needs.
set -euo pipefail
cd "$(dirname "$0")/.."

echo "# Generated from charts/codeindex by \`make generate\`."
helm template codeindex charts/codeindex --namespace codeindex --set crd.install=false |
  sed -e '/^# Source: /d' -e '/managed-by: Helm$/d' -e '/^$/d'
