#!/usr/bin/env bash
# Assembles the image's whole filesystem from the programs on PATH. The Dockerfile and the cluster tests both call
# this, so the image that is tested has the contents of the image that is shipped. Needs Debian.
#
#   rootfs.sh FOLDER CODEINDEX_BINARY
set -euo pipefail
umask 022

(($# == 2)) || { echo "usage: rootfs.sh FOLDER CODEINDEX_BINARY" >&2; exit 2; }
ROOT=$1
# Git runs its SSH command through `sh`.
PROGRAMS=(zoekt-webserver universal-ctags sh)
GIT_HELPERS=(git-remote-http)
CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
sources=(/usr/sbin/update-ca-certificates) # files whose Debian packages the image draws on

copy() { install -D -m "${3:-755}" "$1" "$ROOT$2" && sources+=("$1" "$(realpath "$1")"); }

add_program() { # add_program FILE DESTINATION: with the libraries that it loads
  local file library
  file=$(realpath "$1")
  copy "$file" "$2"
  while read -r library; do
    case $library in
      "${file%/*}"/*) copy "$library" "$(realpath -sm "${2%/*}${library#"${file%/*}"}")" ;; # found through $ORIGIN
      /lib* | /usr/lib*) copy "$library" "$library" ;;
      *) copy "$library" "/usr/lib/${library##*/}" ;; # found through ld.so.conf, which the image lacks
    esac
  done < <(ldd "$file" 2>/dev/null | grep -oP '/\S+(?= \(0x)')
}

find_program() { command -v "$1" || { echo "rootfs.sh: $1 is not on PATH" >&2; exit 1; }; }

# Where vulnerability scanners look in an image without dpkg, and each package's licence.
record_packages() {
  local package
  mkdir -p "$ROOT/var/lib/dpkg/status.d"
  while read -r package; do
    dpkg-query --status "$package" >"$ROOT/var/lib/dpkg/status.d/${package%:*}"
    if [[ -f /usr/share/doc/${package%:*}/copyright ]]; then
      install -D -m 644 {,"$ROOT"}"/usr/share/doc/${package%:*}/copyright"
    fi
  done < <(dpkg-query --search "${sources[@]}" "${sources[@]#/usr}" 2>/dev/null | grep -oP '^[^ ,]+(?=: /)' | sort -u)
}

mkdir -p "$ROOT"/{usr/bin,etc,tmp}
ln -sfn usr/bin "$ROOT/bin"
add_program "$2" /usr/local/bin/codeindex
strip --strip-debug "$ROOT/usr/local/bin/codeindex"
for program in "${PROGRAMS[@]}"; do
  file=$(find_program "$program")
  add_program "$file" "/usr/local/bin/$program"
done
ln -sf ../local/bin/sh "$ROOT/usr/bin/sh"

file=$(find_program ssh)
add_program "$file" /usr/bin/ssh
file=$(find_program libnss_wrapper.so)
add_program "$file" /usr/local/lib/libnss_wrapper.so
install -m 755 "$(dirname "$0")/ssh.sh" "$ROOT/usr/local/bin/ssh"

file=$(find_program git)
helpers=$(git --exec-path)
add_program "$file" /usr/bin/git
for helper in "${GIT_HELPERS[@]}"; do add_program "$helpers/$helper" "$helpers/$helper"; done
ln -sf git-remote-http "$ROOT$helpers/git-remote-https"
mkdir -p "$ROOT/usr/share/git-core/templates"

copy "$CA_BUNDLE" "$CA_BUNDLE" 644
echo 'codeindex:x:65532:65532::/tmp:/bin/sh' >"$ROOT/etc/passwd"
echo 'codeindex:x:65532:' >"$ROOT/etc/group"
chmod 1777 "$ROOT/tmp"
record_packages
