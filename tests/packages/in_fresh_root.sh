#!/bin/bash
# SPDX-License-Identifier: MIT
# Makes a fresh Debian 12 root, and runs use_and_purge.sh there on the given packages. Nothing of
# this machine is shared with the root. With --check, it only says whether it could.
set -euo pipefail
here=$(dirname "$0")

# shellcheck source=tools/debian_root.sh
source "$here/../../tools/debian_root.sh"

require_privileges
[[ ${1:?usage: $0 --check | PACKAGE.deb...} != --check ]] || exit 0
folder=$(mktemp --directory /var/tmp/libtensor-root.XXXXXX)
trap 'rm -rf --one-file-system "$folder"' EXIT
echo "Making a Debian 12 root in $folder."
make_root bookworm "$folder/root"
install -D -t "$folder/root/tmp/test" "$here"/*.* "$here/../../README.md" "$@"
run_in_root "$folder/root" /tmp/test ./use_and_purge.sh
