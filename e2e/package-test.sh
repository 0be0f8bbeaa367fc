#!/usr/bin/env bash
# Installs codeindex as a user would, on a machine that has neither Zoekt nor ctags, and runs the main job with it.
#
#   package-test.sh archive FILE   unpack what `make dist` made
#   package-test.sh cargo          `cargo install` the last commit, then `codeindex setup`
set -euo pipefail
shopt -s nullglob inherit_errexit

PROJECT=$(realpath "$(dirname "$0")/..")
SCRATCH=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; wait; rm -rf "$SCRATCH"' EXIT
export CODEINDEX_TOOLS=$SCRATCH/tools

fail() {
  echo "FAILED: $1" >&2
  [[ ! -f $SCRATCH/log ]] || cat "$SCRATCH/log" >&2
  exit 1
}

# Leaves on PATH only links to every other program.
hide_our_programs() {
  local folders folder
  mkdir "$SCRATCH/path"
  IFS=: read -ra folders <<<"$PATH"
  for folder in "${folders[@]}"; do
    [[ $folder == /* && -d $folder ]] || continue
    find "$folder/" -mindepth 1 -maxdepth 1 ! -name '*ctags*' ! -name '*zoekt*' ! -name codeindex -printf '%f\n' |
      grep -vxFf <(ls -A "$SCRATCH/path") | sed "s|^|$folder/|" | xargs -rd '\n' ln -st "$SCRATCH/path" || true
  done
  export PATH=$SCRATCH/path
}

unpack() {
  local root
  (cd "$(dirname "$1")" && sha256sum --check --quiet "${1##*/}.sha256")
  mkdir "$SCRATCH/some where"
  tar --extract --file "$1" --directory "$SCRATCH/some where" --strip-components 1
  root="$SCRATCH/some where"
  # As a user would link it into a folder on PATH.
  ln -s "$root/bin/codeindex" "$SCRATCH/path/"
  # Every glibc system has these, wherever its loader keeps them.
  local system='^\s*lib(c|m|dl|rt|pthread|gcc_s)\.so\.'
  if ldd "$root"/bin/{codeindex,universal-ctags} | grep -F '=>' | grep -vF "=> $root/" | grep -vE "$system"; then
    fail "the archive needs libraries that it lacks"
  fi
  grep -rq 'Apache License' "$root/licenses/go/github.com/sourcegraph/zoekt" || fail "Zoekt's licence is missing"
  grep -rq 'GNU GENERAL PUBLIC LICENSE' "$root"/licenses/ctags/universal-ctags-*/. || fail "the licence of ctags is missing"
  helm template codeindex "$root"/chart/*.tgz | grep 'kind: Deployment' >/dev/null || fail "the chart has no operator"
}

cargo_install() {
  # The project's target folder saves building again the dependencies that are the same.
  cargo install --locked --git "file://$PROJECT" codeindex --root "$SCRATCH/cargo" \
    --target-dir "${CARGO_TARGET_DIR:-$PROJECT/target}"
  PATH=$SCRATCH/cargo/bin:$PATH
  codeindex setup
  [[ -x $CODEINDEX_TOOLS/bin/codeindex-zoekt && -x $CODEINDEX_TOOLS/bin/universal-ctags ]] || fail "setup installed nothing"
}

commit() { # commit REPOSITORY FILE TEXT
  [[ -d repos/$1 ]] || git init --quiet --initial-branch main "repos/$1"
  echo "$3" >"repos/$1/$2"
  git -C "repos/$1" add "$2"
  git -C "repos/$1" -c user.name=Test -c user.email=test@example.test -c commit.gpgSign=false commit --quiet --message "$2"
}

wait_for() { # wait_for TEXT COMMAND...
  local deadline=$((SECONDS + 120)) answer
  until answer=$("${@:2}" 2>&1) && [[ $answer == *"$1"* ]]; do
    ((SECONDS < deadline)) || fail "${*:2} gives: $answer"
    sleep 0.2
  done
}

main_job() {
  cd "$SCRATCH"
  commit payments charge.rs 'pub fn charge_card() {}'
  commit payroll pay.py 'def charge_card(): pass'
  cat >manifest.yaml <<END
apiVersion: codeindex.dev/v1alpha1
kind: CodeIndex
metadata: {name: packaged}
spec:
  interval: 1s
  sources: [{name: git, git: {url: "file://$SCRATCH/repos", repos: [payments, payroll]}}]
  access:
    tokens: [{name: agent, secretRef: {name: agent}}]
    grants: [{to: {token: agent}, repos: [git/payments]}]
---
{apiVersion: v1, kind: Secret, metadata: {name: agent}, stringData: {token: a-token-for-the-package-test}}
END
  codeindex up -f manifest.yaml --data data --listen 127.0.0.1:0 >output 2>log &
  server=$!
  wait_for '2 searchable' codeindex status --data data
  CODEINDEX_URL=$(grep -om1 'http://.*/mcp' output)
  export CODEINDEX_URL CODEINDEX_TOKEN=a-token-for-the-package-test
  # Only ctags can tell that it is a symbol.
  wait_for charge.rs codeindex search sym:charge_card
  [[ $(codeindex search charge_card) != *pay.py* ]] || fail "a repository without a grant is shown"
  commit payments refund.rs 'pub fn refund_card() {}'
  wait_for refund.rs codeindex search sym:refund_card
}

hide_our_programs
case ${1:-} in
  archive) unpack "${2:?name the archive}" ;;
  cargo) cargo_install ;;
  *) echo "usage: package-test.sh archive FILE | cargo" >&2 && exit 2 ;;
esac
main_job
echo "ok: the main job runs after the $1 install"
