#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs a command on the sources, in a Debian 13 root that is kept in the user's cache. The folder
# BUILD is /build there. The root starts with make and ccache, and a target installs what it lacks.
# If SHARED_FOLDER is set, that folder is at the same path in the root.
set -euo pipefail
shopt -s inherit_errexit
tools=$(realpath "$(dirname "$0")")

# shellcheck source=tools/cache.sh
source "$tools/cache.sh"
# shellcheck source=tools/debian_root.sh
source "$tools/debian_root.sh"

fill_root() {
	make_root trixie "$PWD"
	run_in_root "$PWD" / sh -c 'apt-get -qq update && DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --yes --no-install-recommends make ccache ca-certificates' >/dev/null
}

: "${2:?usage: $0 BUILD COMMAND...}"
require_privileges
root=$(cached debian13 fill_root)
mkdir -p "$1"
# Process ids repeat from run to run, so files that are named after them must not outlive a run.
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
chmod 1777 "$scratch"
shared=("$tools/.." /src "$(realpath "$1")" /build "$scratch" /tmp)
[[ -z ${SHARED_FOLDER-} ]] || shared+=("$SHARED_FOLDER" "$SHARED_FOLDER")
run_in_root "$root" /src PATH=/usr/lib/ccache:/usr/sbin:/usr/bin BUILD=/build LANG=C.UTF-8 \
	PIP_CERT=/etc/ssl/certs/ca-certificates.crt "${@:2}"
