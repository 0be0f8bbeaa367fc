#!/usr/bin/env bash
# Serves this checkout's own commits with examples/local.yaml, and shows a first search. Its state is in .run/.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 077

CODEINDEX=${CARGO_TARGET_DIR:-target}/release/codeindex
LISTEN=${LISTEN:-127.0.0.1:8080}
QUERY='sym:next_sync'

mkdir -p .run/repos
ln -sfn "$(git rev-parse --absolute-git-dir)" .run/repos/codeindex
[[ -s .run/token ]] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >.run/token
export CODEINDEX_URL=http://$LISTEN/mcp CODEINDEX_TOKEN
CODEINDEX_TOKEN=$(<.run/token)

example=$(<examples/local.yaml)
quote="'"
printf '%s\n---\n%s\n' "${example%%/path/to/repositories*}${PWD//$quote/$quote$quote}/.run/repos${example#*/path/to/repositories}" \
  "{apiVersion: v1, kind: Secret, metadata: {name: agent-token}, stringData: {token: '$CODEINDEX_TOKEN'}}" >.run/manifest.yaml

"$CODEINDEX" up -f .run/manifest.yaml --data .run/data --listen "$LISTEN" >/dev/null 2>.run/log &
server=$!
trap 'kill "$server" 2>/dev/null; wait' EXIT

for ((tries = 0; ; tries++)); do
  answer=$("$CODEINDEX" search "$QUERY" 2>&1) && break
  if ! kill -0 "$server" 2>/dev/null || ((tries > 600)); then
    cat .run/log >&2
    exit 1
  fi
  sleep 0.1
done

cat <<END

  export CODEINDEX_URL=$CODEINDEX_URL
  export CODEINDEX_TOKEN=$CODEINDEX_TOKEN

\$ $CODEINDEX search '$QUERY'
$answer

Give an agent that URL, with the header "Authorization: Bearer \$CODEINDEX_TOKEN".
Edits to .run/manifest.yaml apply at once, and the log is .run/log. Ctrl-C stops the server.
END
wait "$server"
