#!/bin/bash
# SPDX-License-Identifier: MIT
# Prints a folder that holds Debian's arm64 libraries and headers, after fetching them if the cache
# lacks it. The machine's own packages stay as they are. The status is 77 if they cannot be had.
set -euo pipefail
shopt -s inherit_errexit

# shellcheck source=tools/cache.sh
source "$(dirname "$0")/cache.sh"

packages=(libc6 libc6-dev linux-libc-dev libgcc-12-dev libgcc-s1 libatomic1 libgomp1
	libhwloc15 libhwloc-dev libudev1
	libnuma1 libnuma-dev libjansson4 libjansson-dev libsleef3 libsleef-dev
	libkissfft-float131 libkissfft-dev
	libdrm2 libdrm-dev libcmocka0 libcmocka-dev liburing2 liburing-dev)

fill_root() {
	local package apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
		-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/lists")

	mkdir -p lists/partial
	{ "${apt[@]}" update && "${apt[@]}" download "${packages[@]}"; } &>/dev/null ||
		unavailable "libc6:arm64 and others (apt-get download failed)"
	for package in *.deb; do
		dpkg -x "$package" .
	done
	rm -r lists ./*.deb
	# An absolute link would lead to the host's own files.
	find . -lname '/*' -exec sh -c 'ln -sfr ".$(readlink "$1")" "$1"' sh {} \;
}

for tool in clang:clang ld.lld:lld qemu-aarch64:qemu-user; do
	command -v "${tool%:*}" >/dev/null || unavailable "${tool#*:}"
done
wanted=$(sha256sum <<<"${packages[*]}")
cached "arm64_${wanted::12}" fill_root
