#!/bin/bash
# SPDX-License-Identifier: MIT
# Makes a fresh Debian 12 root from this machine's apt sources, and runs use_and_purge.sh there on
# the given packages. With --check, it only says whether it could.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin
here=$(dirname "$0")
suite=bookworm

refuse() {
	echo "make test-packages $1." >&2
	exit 1
}

# Prints $1 for each index of Debian's own that apt uses, if it also matches the rest.
apt_indexes() {
	apt-get indextargets --format "$1" 'Identifier: Packages' 'Origin: Debian' "${@:2}" | sort -u
}

# shellcheck disable=SC2016 # apt expands these.
fill_root() {
	local root=$1 mirror proxy=

	mirror=$(apt_indexes '$(REPO_URI)' "Codename: $suite" | sed -n 1p)
	[[ $mirror ]] || refuse "needs Debian 12 among apt's sources, and apt-get update"
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	echo "Making a Debian 12 root in $root."
	http_proxy=${proxy:-${http_proxy-}} debootstrap --variant=minbase $suite "$root" "$mirror" >"$root.log" ||
		{ tail "$root.log" >&2 && exit 1; }
	apt_indexes 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' >"$root/etc/apt/sources.list"
	apt-config dump Acquire >"$root/etc/apt/apt.conf.d/50acquire"
	cp /etc/hosts "$root/etc"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
	mkdir "$root/tmp/test"
	cp "$here"/* "$here/../../README.md" "${@:2}" "$root/tmp/test"
}

# Nothing of this machine is bound into the root, and nothing in it may load a module.
enter_root() {
	mount -t proc proc "$1/proc"
	mount -t sysfs -o ro sysfs "$1/sys"
	mount -t tmpfs shm "$1/dev/shm"
	setpriv --bounding-set -sys_module chroot "$1" env -i -C /tmp/test HOME=/root \
		PATH=/usr/sbin:/usr/bin ${http_proxy:+"http_proxy=$http_proxy"} ./use_and_purge.sh
}

((EUID == 0)) || refuse "needs root, for debootstrap and chroot"
unshare --mount --pid --fork true || refuse "needs the right to make namespaces"
case ${1:?usage: $0 --check | PACKAGE.deb...} in
--check) ;;
--in-namespace)
	fill_root "${@:2}"
	enter_root "$2"
	;;
*)
	# The mounts exist only in the namespace, so the removal, which is outside it, meets none.
	folder=$(mktemp --directory /var/tmp/libtensor-root.XXXXXX)
	trap 'rm -rf --one-file-system "$folder"' EXIT
	unshare --mount --propagation private --pid --kill-child "$0" --in-namespace "$folder/root" "$@"
	;;
esac
