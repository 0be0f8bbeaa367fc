#!/usr/bin/env bash
# Runs the cluster scenarios. As root it starts the test bed (cluster.sh), imports the image and always stops it again.
#
#   cluster-test.sh [FILTER...]    the scenarios whose names contain a FILTER, or all of them
#   cluster-test.sh -- COMMAND...  a command instead, with the image made of $CODEINDEX_BIN
#
# To use a disposable cluster of your own, such as kind's, set all three of:
#   CODEINDEX_TEST_KUBECONFIG   its kubeconfig
#   CODEINDEX_TEST_IMAGE        NAME:TAG of an image from the Dockerfile, which its nodes have or can pull, also
#                               as NAME:TAG-next
#   CODEINDEX_TEST_HOST_IP      an address of this machine that its pods can reach, for Gitea
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! -v CODEINDEX_TEST_KUBECONFIG ]] && ((EUID != 0)); then
  echo "*** SKIPPED: the cluster scenarios need root, or CODEINDEX_TEST_KUBECONFIG (see $0) ***" >&2
  [[ -z ${CI:-} ]] || exit 1
  exit 0
fi

# The test bed has no network, so everything is fetched and built first.
scripts/tools.sh zoekt ctags nss_wrapper gitea sshd kubernetes kstatus lua gateway_api prometheus mcp_python
cargo fetch --locked --quiet
PATH=$(scripts/tools.sh --bin):$PATH
if [[ ${1:-} == -- ]]; then
  command=("${@:2}")
else
  built=$(cargo build --locked --workspace --all-targets --message-format json-render-diagnostics)
  executable() { jq -r "select(.executable and $1).executable" <<<"$built"; }
  CODEINDEX_BIN=$(executable '.target.name == "codeindex" and (.profile.test | not)')
  filters=("${@/#/cluster::}")
  # Scenarios mostly wait for pods, so more of them than cores can run at once.
  command=("$(executable '.target.name == "e2e"')" --test-threads 3 "${filters[@]:-cluster::}")
fi
[[ ! -v CODEINDEX_TEST_KUBECONFIG ]] || exec "${command[@]}"

image=local.test/codeindex:test
rootfs=$(mktemp -d)
# A cluster of its own, so that no other run's is stopped or reused.
export TESTBED_NAME=test-$$
trap 'e2e/cluster.sh down; rm -rf "$rootfs"' EXIT
e2e/cluster.sh install
chmod 755 "$rootfs"
image/rootfs.sh "$rootfs" "$CODEINDEX_BIN"
e2e/cluster.sh up
TESTBED_IMAGE_USER=65532:65532 e2e/cluster.sh image $image "$rootfs" /usr/local/bin/codeindex
e2e/cluster.sh run ctr --namespace k8s.io images tag $image $image-next >/dev/null
# shellcheck disable=SC2016 # KUBECONFIG is set inside
e2e/cluster.sh run bash -c 'CODEINDEX_TEST_KUBECONFIG=$KUBECONFIG exec "$@"' - \
  env CODEINDEX_TEST_IMAGE=$image CODEINDEX_TEST_HOST_IP=10.244.0.1 "${command[@]}"
