#!/bin/bash
# SPDX-License-Identifier: MIT
# For scripts that make a Debian root from this machine's apt sources, and run a command inside it.

export PATH=$PATH:/usr/sbin:/sbin

refuse() {
	echo "A test in a Debian root $1." >&2
	exit 1
}

require_privileges() {
	((EUID == 0)) || refuse "needs root, for debootstrap and chroot"
	unshare --mount --pid --fork true || refuse "needs the right to make namespaces"
}

# Prints the format $1 for each index of Debian's own that apt uses, if it also matches the rest.
apt_indexes() {
	apt-get indextargets --format "$1" 'Identifier: Packages' 'Origin: Debian' "${@:2}" | sort -u
}

own_suite() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# Prints the mirror that this machine gets Debian from, or nothing if apt knows none.
# shellcheck disable=SC2016 # apt expands this.
debian_mirror() {
	apt_indexes '$(REPO_URI)' "Codename: $(own_suite)" | sed -n 1p
}

# Installs the suite $1 in the folder $2. The root reaches apt's and pip's servers as this machine does.
# shellcheck disable=SC2016 # apt expands these.
make_root() {
	local suite=$1 root=$2 own mirror log path proxy=

	own=$(own_suite)
	mirror=$(debian_mirror)
	[[ $mirror ]] || refuse "needs Debian among apt's sources, and apt-get update"
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	log=$(http_proxy=${proxy:-${http_proxy-}} debootstrap --variant=minbase "$suite" "$root" "$mirror") ||
		{ tail <<<"$log" >&2 && exit 1; }
	apt_indexes 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' | sed "s/ $own/ $suite/" >"$root/etc/apt/sources.list"
	apt-config dump Acquire >"$root/etc/apt/apt.conf.d/50acquire"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
	for path in /etc/hosts /etc/pip.conf /usr/local/share/ca-certificates; do
		[[ ! -e $path ]] || cp --recursive --dereference --parents $path "$root"
	done
}

# Runs "${@:3}" in the folder $2 of the root $1, where nothing may load a module. Each pair of
# elements of `shared` is a folder of this machine and its place in the root. The mounts exist only
# in a namespace of the command's own, so that removing the root afterwards meets none of them.
shared=()
run_in_root() {
	unshare --mount --propagation private --pid --kill-child \
		bash -ec "$(declare -p shared && declare -f enter_root); enter_root \"\$@\"" enter_root "$@"
}

# After pivot_root, unlike chroot, the command can make namespaces of its own, as some tests do.
enter_root() {
	mount --bind "$1" "$1"
	cd "$1" || exit
	mount -t proc proc proc
	mount -t sysfs -o ro sysfs sys
	mount -t tmpfs shm dev/shm
	mount -t devpts devpts dev/pts
	for ((i = 0; i < ${#shared[@]}; i += 2)); do
		mount --mkdir --bind "${shared[i]}" "./${shared[i + 1]}"
	done
	pivot_root . .
	hash -r
	umount --lazy .
	setpriv --bounding-set -sys_module env -i -C "$2" HOME=/root PATH=/usr/sbin:/usr/bin \
		${http_proxy:+"http_proxy=$http_proxy"} ${CI:+"CI=$CI"} "${@:3}"
}
