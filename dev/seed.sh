#!/usr/bin/env bash
# Gives the Tiltfile's Gitea the user `dev`, with this checkout's files as a repository and a webhook to the sample.
set -euo pipefail
cd "$(dirname "$0")/.."

PASSWORD=for-development-only
in_gitea() { kubectl --namespace codeindex exec --stdin deployment/gitea -- "$@"; }
admin() { in_gitea gitea --config /home/git/app.ini admin user "$@" </dev/null; }
post() {
  in_gitea wget -qO /dev/null --header "Authorization: token $token" --header 'Content-Type: application/json' \
    --post-data "$2" "http://127.0.0.1:3000/api/v1/$1" </dev/null
}

[[ $(admin list) != *dev@example.test* ]] || admin delete --username dev --purge
admin create --username dev --password $PASSWORD --email dev@example.test --must-change-password=false
token=$(admin generate-access-token --username dev --scopes write:repository,write:user,read:organization --raw)
post user/repos '{"name": "codeindex", "private": true, "default_branch": "main"}'
# shellcheck disable=SC2016 # expanded in the pod
git archive HEAD | in_gitea sh -ec 'cd "$(mktemp -d)" && tar -x && git init --quiet --initial-branch main && git add .
  git -c user.name=dev -c user.email=dev@example.test commit --quiet --message Import && git push --quiet "$0" main' \
  "http://dev:$PASSWORD@127.0.0.1:3000/dev/codeindex.git"
post repos/dev/codeindex/hooks '{"type": "gitea", "active": true, "events": ["push"], "config":
  {"url": "http://sample.codeindex.svc:8080/hooks/git", "content_type": "json", "secret": "'$PASSWORD'"}}'

kubectl --namespace codeindex create secret generic sample-gitea --from-literal="token=$token" --dry-run=client --output=yaml |
  kubectl apply --filename=-
