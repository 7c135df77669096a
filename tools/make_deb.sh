#!/bin/bash
# SPDX-License-Identifier: MIT
# Builds the Debian packages into the folder $1, with the build profiles $2. It works on a copy of
# the sources, since debhelper writes among them.
set -euo pipefail

output=${1:?usage: $0 FOLDER [PROFILES]}
sources=(CHANGELOG.md Kbuild LICENSE Makefile README.md dkms.conf abi backends debian disk docs examples
	models kmod libtensor man mk mpi server tools uapi udev)
export DEB_BUILD_PROFILES="${DEB_BUILD_PROFILES-} ${2-}"
unset MAKEFLAGS MFLAGS MAKELEVEL
umask 022

lacking() {
	echo "make deb needs packages that are not installed. As root: apt-get install $*" >&2
	exit 1
}

command -v dpkg-checkbuilddeps >/dev/null || lacking dpkg-dev
if ! unmet=$(LC_ALL=C dpkg-checkbuilddeps 2>&1); then
	[[ $unmet == *"Unmet build dependencies: "* ]] || { echo "$unmet" >&2 && exit 1; }
	lacking "$(sed -E 's/.*dependencies: //; s/ \([^)]*\)|:native//g; s/debhelper-compat/debhelper/' <<<"$unmet")"
fi

# debhelper moves $HOME, and with it ccache's cache.
if command -v ccache >/dev/null; then
	CCACHE_DIR=$(ccache --get-config cache_dir)
	export CCACHE_DIR
fi

rm -rf "$output"
mkdir -p "$output/libtensor"
cp -R "${sources[@]}" "$output/libtensor"
(cd "$output/libtensor" && dpkg-buildpackage --build=binary --no-sign --no-pre-clean)
rm -rf "$output/libtensor"
mkdir "$output/debug"
find "$output" -maxdepth 1 -name '*-dbgsym_*' -exec mv -t "$output/debug" {} +
ls "$output"/*.deb
