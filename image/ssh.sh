#!/bin/sh
# ssh refuses to run for a user without a passwd entry, and OpenShift picks the user id. This gives any id one.
set -eu
while read -r key uid _; do [ "$key" != Uid: ] || break; done </proc/self/status
export NSS_WRAPPER_PASSWD="${TMPDIR:-/tmp}/passwd.$uid" NSS_WRAPPER_GROUP=/etc/group
# Appending is safe when several start at once.
[ -s "$NSS_WRAPPER_PASSWD" ] || echo "codeindex:x:$uid:0::/tmp:/bin/sh" >>"$NSS_WRAPPER_PASSWD"
LD_PRELOAD=/usr/local/lib/libnss_wrapper.so exec /usr/bin/ssh "$@"
