#!/usr/bin/env bash
# Packs an archive for this machine's architecture, and the chart, into FOLDER. `make dist` runs it. Needs Debian.
#
#   dist.sh FOLDER CODEINDEX_BINARY
set -euo pipefail
shopt -s nullglob nocaseglob inherit_errexit
umask 022

(($# == 2)) || { echo "usage: dist.sh FOLDER CODEINDEX_BINARY" >&2; exit 2; }
mkdir -p "$1"
OUT=$(realpath "$1") BINARY=$(realpath "$2")
cd "$(dirname "$0")/.."
scripts/tools.sh zoekt_socket ctags kubernetes
TOOLS=$(scripts/tools.sh --bin)
PATH=$TOOLS:$PATH

version=$("$BINARY" --version)
NAME=codeindex-${version##* }-linux-$(uname -m)
STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
ROOT=$STAGE/$NAME

licence() { # licence FOLDER_IN_ARCHIVE SOURCE_FOLDER
  local file
  for file in "$2"/{licen[cs]e,copying,notice,unlicense,patents}*; do
    mkdir -p "$ROOT/licenses/$1"
    cp -rL --no-preserve=mode "$file" "$ROOT/licenses/$1/"
  done
}

add_codeindex() {
  local crates name terms folder
  install -D "$BINARY" "$ROOT/bin/codeindex"
  crates=$(cargo tree --locked --package codeindex --edges normal --prefix none --format '{p}' | cut -d' ' -f1,2)
  mkdir -p "$ROOT/licenses/rust"
  cargo metadata --locked --format-version 1 | jq -r --arg used "$crates" '($used | split("\n")) as $used
    | .packages[] | select(.source and ("\(.name) v\(.version)" | IN($used[])))
    | ["\(.name)-\(.version)", .license // "see its folder", (.manifest_path | rtrimstr("/Cargo.toml"))] | @tsv' |
    while IFS=$'\t' read -r name terms folder; do
      echo "$name: $terms" >>"$ROOT/licenses/rust/INDEX"
      licence "rust/$name" "$folder"
    done
}

add_zoekt() {
  local module folder
  install "$TOOLS/codeindex-zoekt" "$ROOT/bin/"
  licence go/std "$(go env GOROOT)"
  CGO_ENABLED=0 go list -C zoekt/socket -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' . |
    sort -u | while read -r module folder; do licence "go/$module" "$folder"; done
}

# It finds its libraries in ../lib. Each one's licence and recipe, which names its source, come from its package.
add_ctags() {
  local program prefix library package files=(bin/ctags)
  program=$(realpath "$TOOLS/universal-ctags")
  prefix=${program%/bin/*}
  install "$program" "$ROOT/bin/universal-ctags"
  while read -r library; do
    install -D -m 644 "$prefix/lib/$library" "$ROOT/lib/$library"
    files+=("lib/$library")
  done < <(ldd "$program" | grep -F "=> $prefix/" | awk '{print $1}')
  jq -r 'select(any(.files[]; IN($ARGS.positional[]))).extracted_package_dir' "$prefix"/conda-meta/*.json \
    --args "${files[@]}" | while read -r package; do
    mkdir -p "$ROOT/licenses/ctags/${package##*/}"
    cp -rL --no-preserve=mode "$package"/{{info,share}/licenses/*,info/recipe/*.yaml} "$ROOT/licenses/ctags/${package##*/}/"
  done
  # GCC's runtime libraries bring only their exception to this.
  cp /usr/share/common-licenses/GPL-3 "$ROOT/licenses/ctags/"
}

add_codeindex
add_zoekt
add_ctags
mkdir "$ROOT/completions"
for target in bash:codeindex.bash zsh:_codeindex fish:codeindex.fish; do
  "$BINARY" completions "${target%:*}" >"$ROOT/completions/${target#*:}"
done
git ls-files -z LICENSE README.md docs examples | xargs -0 cp --parents --target-directory "$ROOT"
mkdir "$ROOT/chart"
helm package charts/codeindex --destination "$ROOT/chart" >/dev/null
cp "$ROOT"/chart/*.tgz "$OUT/"

tar --create --gzip --file "$OUT/$NAME.tar.gz" --directory "$STAGE" --sort=name --owner=0 --group=0 --numeric-owner "$NAME"
(cd "$OUT" && sha256sum "$NAME.tar.gz" >"$NAME.tar.gz.sha256")
echo "$OUT/$NAME.tar.gz"
