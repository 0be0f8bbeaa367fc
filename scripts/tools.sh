#!/usr/bin/env bash
# Installs the pinned programs that codeindex and its tests use, once, into a cache folder. Needs micromamba.
#
#   tools.sh [TOOL...]    install these tools, or all of them
#   tools.sh --bin        print the folder to put on PATH
#
# CODEINDEX_TOOLS moves the cache.
set -euo pipefail

ZOEKT=v0.0.0-20260114143800-c747a3bccc2a
ZOEKT_SOCKET_SOURCE=${ZOEKT_SOCKET_SOURCE:-$(dirname "$0")/../zoekt/socket}

# Root's home is closed to the unprivileged user that test servers run as.
if ((EUID == 0)); then default=/var/cache; else default=${XDG_CACHE_HOME:-$HOME/.cache}; fi
CACHE=${CODEINDEX_TOOLS:-$default/codeindex-tools}
BIN=$CACHE/bin
export PATH=$BIN:$PATH

# A tool is a function named tool_NAME. It installs into the empty folder $PREFIX, and links its programs into $BIN.
tool_zoekt() { go_install "github.com/sourcegraph/zoekt/cmd/zoekt-webserver@$ZOEKT"; }
tool_zoekt_socket() {
  grep -qF "zoekt $ZOEKT" "$ZOEKT_SOCKET_SOURCE/go.mod" || { echo "tools.sh: zoekt/socket pins another Zoekt" >&2; exit 1; }
  go_install -C "$ZOEKT_SOCKET_SOURCE" -buildvcs=false .
}
tool_zoekt_peers() { go_install github.com/sourcegraph/zoekt/cmd/zoekt-{git-index,mirror-gitea}"@$ZOEKT"; }
tool_ctags() { conda universal-ctags=6.2.20260322.0 && ln -sf "$PREFIX/bin/ctags" "$BIN/universal-ctags"; }
tool_shellcheck() { conda shellcheck=0.11.0 && link shellcheck; }
tool_cargo_checks() { conda cargo-deny=0.19.0 cargo-machete=0.9.1 && link cargo-deny cargo-machete; }
tool_ripgrep() { conda ripgrep=15.2.0 && link rg; }
tool_gitea() { conda gitea=1.25.5 && link gitea; }
tool_kubernetes() { conda kubernetes-client=1.34.3 kubernetes-helm=4.2.0 jq=1.8.2 && link kubectl helm jq; }
tool_kstatus() { go_install -C "$(dirname "$0")/../e2e/kstatus" .; }
tool_lua() { conda lua=5.1.5 && link lua; }
tool_tilt() { conda tilt=0.36.3 && link tilt; }
# These two are not programs, but go on PATH like them, where image/rootfs.sh and the tests look.
tool_nss_wrapper() { conda nss_wrapper=1.1.16 && ln -sf "$PREFIX/lib/libnss_wrapper.so" "$BIN/"; }
tool_gateway_api() {
  local module=sigs.k8s.io/gateway-api@v1.4.0
  have_go && (cd / && go mod download $module)
  install "$(go env GOMODCACHE)/$module/config/crd/standard/gateway.networking.k8s.io_httproutes.yaml" "$BIN/httproutes.yaml"
}
tool_mcp_node() {
  conda nodejs=26.10.0 && link node
  "$PREFIX/bin/npm" install --silent --global --prefix "$PREFIX" \
    @modelcontextprotocol/conformance@0.2.0-alpha.12 @modelcontextprotocol/inspector@2.19.0 >&2
  link conformance mcp-inspector
}
tool_mcp_python() { pip_install mcp==2.4.1 mypy==2.5.0 && link mypy && ln -sf "$PREFIX/bin/python" "$BIN/mcp-python"; }
tool_zoekt_mcp() { pip_install zoekt-mcp==0.3.2 'mcp<2' && link zoekt-mcp; }
# Debian's, unpacked so that no service starts. conda-forge's lacks promtool.
tool_prometheus() {
  ((EUID != 0)) || apt-get update --quiet >&2
  mkdir -p "$PREFIX"
  (cd "$PREFIX" && apt-get download --quiet prometheus >&2 && dpkg --extract ./*.deb . && rm ./*.deb)
  PREFIX=$PREFIX/usr link prometheus promtool
}
tool_actionlint() { conda actionlint=1.7.12 && link actionlint; }
# The system's own, since conda-forge has none.
tool_chromium() {
  command -v chromedriver >/dev/null && return
  ((EUID == 0)) || { echo "tools.sh: install Chromium and chromedriver (Debian: chromium-driver)" >&2; exit 1; }
  apt-get update --quiet >&2
  apt-get install --quiet --yes --no-install-recommends chromium-driver fonts-dejavu-core >&2
}
tool_minilm() {
  pip_install onnxruntime==1.32.0 tokenizers==1.0.1 numpy==2.6.0 huggingface_hub==2.10.0
  # The client crashes on a timeout of more than 24 days, which some machines set to mean none.
  HF_HUB_ETAG_TIMEOUT=600 "$PREFIX/bin/hf" download Xenova/all-MiniLM-L6-v2 tokenizer.json onnx/model_quantized.onnx \
    --local-dir "$PREFIX/model" >&2
  echo "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1  $PREFIX/model/onnx/model_quantized.onnx" |
    sha256sum --check --quiet
  ln -sf "$PREFIX/bin/python" "$BIN/minilm-python"
}
tool_sshd() { conda openssh=10.5p1 nss_wrapper=1.1.16 && link sshd ssh-keygen; }
tool_keycloak() {
  local version=26.7.3
  conda openjdk=25.0.2 maven=3.9.16
  # A Maven that is installed already comes first, with its own Java: they know the machine's mirrors and certificates.
  command -v mvn >/dev/null || export JAVA_HOME=$PREFIX/lib/jvm
  (cd "$PREFIX" && PATH=$PATH:$PREFIX/bin mvn --quiet -DoutputDirectory=. \
    org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy \
    "-Dartifact=org.keycloak:keycloak-quarkus-dist:$version:tar.gz" >&2 && tar -xzf keycloak-*.tar.gz && rm ./*.tar.gz)
  export JAVA_HOME=$PREFIX/lib/jvm
  "$PREFIX/keycloak-$version/bin/kc.sh" build --db=dev-mem >&2
  printf '#!/bin/sh\nJAVA_HOME="%s" exec "%s" "$@"\n' "$JAVA_HOME" "$PREFIX/keycloak-$version/bin/kc.sh" >"$BIN/keycloak"
  chmod +x "$BIN/keycloak"
}

link() { for program; do ln -sf "$PREFIX/bin/$program" "$BIN/"; done; }

conda() {
  command -v micromamba >/dev/null || { echo "tools.sh: install micromamba first" >&2; exit 1; }
  micromamba create --quiet --yes --root-prefix "$CACHE/mamba" --prefix "$PREFIX" --channel conda-forge "$@" >&2
}

# onnxruntime has no build for a newer Python than .python-version names.
pip_install() {
  conda "python=$(<"$(dirname "$0")/../.python-version")" pip
  "$PREFIX/bin/python" -m pip install --quiet --root-user-action ignore "$@" >&2
}

# An older Go fetches the toolchain that a go.mod asks for.
have_go() { command -v go >/dev/null || (PREFIX=$CACHE/go && conda go-nocgo=1.26 && link go gofmt); }

go_install() {
  have_go
  CGO_ENABLED=0 GOBIN=$BIN go install "$@"
}

if [[ ${1:-} == --bin ]]; then
  echo "$BIN"
  exit
fi
tools=("$@")
if (($# == 0)); then
  while read -r name; do tools+=("${name#tool_}"); done < <(compgen -A function tool_)
fi
mkdir -p "$BIN"
for tool in "${tools[@]}"; do
  # A tool is installed again whenever its recipe changes.
  recipe=$(declare -f "tool_$tool") || { echo "tools.sh: no tool is named $tool" >&2; exit 2; }
  [[ $tool != zoekt_socket ]] || recipe+=$(cat "$ZOEKT_SOCKET_SOURCE"/{main.go,go.mod} | cksum)
  recipe=${recipe//\$ZOEKT/$ZOEKT}
  [[ -f $CACHE/$tool.recipe && $(<"$CACHE/$tool.recipe") == "$recipe" ]] && continue
  echo "Installing $tool" >&2
  PREFIX=$CACHE/$tool
  rm -rf "$PREFIX"
  "tool_$tool"
  echo "$recipe" >"$CACHE/$tool.recipe"
done
