#!/usr/bin/env bash
# Makes one of the Tiltfile's images without Docker, and imports it into the test bed.
#
#   test-bed-image.sh codeindex|gitea NAME:TAG
set -euo pipefail
cd "$(dirname "$0")/.."

rootfs=$(mktemp -d)
trap 'rm -rf "$rootfs"' EXIT
chmod 755 "$rootfs"
if [[ $1 == codeindex ]]; then
  image/rootfs.sh "$rootfs" "$CODEINDEX_BIN"
else
  # Gitea in the place of our binary gets Git and its libraries. BusyBox has the rest of what seed.sh uses.
  image/rootfs.sh "$rootfs" "$(command -v gitea)"
  mv "$rootfs"/usr/local/bin/{codeindex,gitea}
  install "$(command -v busybox)" "$rootfs/usr/bin"
  for program in basename cat dirname env mktemp tar wget; do ln -s busybox "$rootfs/usr/bin/$program"; done
  echo 'git:x:1000:1000::/home/git:/bin/sh' >>"$rootfs/etc/passwd"
fi
TESTBED_IMAGE_USER=65532:65532 e2e/cluster.sh image "$2" "$rootfs" "/usr/local/bin/$1"
