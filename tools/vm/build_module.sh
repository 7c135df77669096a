#!/bin/bash
# SPDX-License-Identifier: MIT
# Builds FOLDER/tensormem.ko for the kernel in KDIR, writing nothing outside FOLDER.
set -euo pipefail
unset MAKEFLAGS MFLAGS MAKELEVEL CFLAGS CPPFLAGS LDFLAGS

if (($# < 2)); then
	echo "usage: $0 KDIR FOLDER [ARGUMENTS FOR KBUILD...]" >&2
	exit 2
fi
if [[ ! -f $1/Makefile ]]; then
	echo "No kernel headers in $1: install them, or name their folder with KDIR=." >&2
	exit 1
fi
repository=$(realpath "$(dirname "$0")/../..")
mkdir -p "$2"
folder=$(realpath "$2")
exec 9>"$folder/lock"
flock 9

# Kbuild puts each object beside its source.
find "$folder" -type l -delete
cp --recursive --symbolic-link "$repository"/{Kbuild,kmod,uapi} "$folder"
make --silent -j"$(nproc)" -C "$1" M="$folder" CONFIG_DEBUG_INFO_BTF_MODULES= "${@:3}" modules
