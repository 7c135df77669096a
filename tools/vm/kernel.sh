#!/bin/bash
# SPDX-License-Identifier: MIT
# Prints the folder that holds a kernel, after fetching or building it if the cache lacks it.
# Debian's packages are unpacked, never installed. The status is 77 if they cannot be had.
#
#   6.1, 6.12, debug   vmlinuz, release, lib/modules/, and build/ to compile modules against
#   backports          the same for the newest kernel in Debian 13's backports
#   source             the source's archive, with checkpatch and the kselftest headers unpacked
#   dkms               the files of the dkms package
#   stock              no folder, but the names of the kernels that this Debian has, its own first
set -euo pipefail
shopt -s inherit_errexit
unset MAKEFLAGS MFLAGS MAKELEVEL CC CFLAGS CPPFLAGS LDFLAGS
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

# shellcheck source=tools/cache.sh
source "$(dirname "$0")/../cache.sh"
# shellcheck source=tools/debian_root.sh
source "$(dirname "$0")/../debian_root.sh"
fragment=$(realpath "$(dirname "$0")/debug.config")
# Debian 12 has 6.12 beside its own kernel. Debian 13 has only its own.
stock_kernels=(6.1 6.12)
! grep -qsx VERSION_CODENAME=trixie /etc/os-release || stock_kernels=(6.12)
source_package=linux-source-${stock_kernels[0]}

# Prints the first dependency of $1 whose name matches $2.
dependency_of() {
	apt-cache depends "$1" 2>/dev/null | awk -v name="$2" \
		'$1 ~ /Depends/ && $2 ~ name && !found++ { print $2 } END { exit !found }' ||
		unavailable "$1 (apt does not know it; enable the security archive, and run apt-get update)"
}

version_of() {
	apt-cache show --no-all-versions "$1" 2>/dev/null | sed -n 's/^Version: //p' | grep . ||
		unavailable "$1 (apt does not know it; enable the security archive, and run apt-get update)"
}

unpack() {
	local package

	for package; do
		apt-get -qq download "$package" 2>/dev/null ||
			unavailable "$package (apt-get download failed; run apt-get update)"
		dpkg -x "$package"_*.deb .
		rm "$package"_*.deb
	done
}

fill_stock() {
	local release=$1 headers=linux-headers-$1 common kbuild

	command -v depmod >/dev/null || unavailable kmod
	common=$(dependency_of "$headers" '-common$')
	kbuild=$(dependency_of "$headers" '^linux-kbuild')
	unpack "linux-image-$release" "$headers" "$common" "$kbuild" "${@:2}"
	[[ -d lib ]] || ln -s usr/lib lib
	depmod --basedir . "$release"
	# The headers name each other by the paths that they would be installed at.
	sed -Ei "s|([ =])/usr/src/|\1$entry/usr/src/|" "usr/src/$headers/Makefile"
	ln -s "usr/src/$headers" build
	# Newer packages keep the image beside the modules.
	mv "$(find boot/ "lib/modules/$release" -maxdepth 1 -type f -name 'vmlinuz*' 2>/dev/null)" vmlinuz
	echo "$release" >release
}

# Points apt at the lists of Debian 13's backports, from this machine's mirror. They are kept in
# the cache, and are refreshed once a day if the mirror can be reached.
use_backports() {
	local state=$cache/apt-backports mirror

	mirror=$(debian_mirror)
	[[ $mirror ]] || unavailable "linux-image-amd64 (apt knows no Debian mirror; run apt-get update)"
	mkdir -p "$state/lists/partial"
	export APT_CONFIG=$state/apt.conf
	exec 8>"$state/lock"
	flock 8
	if [[ ! $(find "$state" -maxdepth 1 -name updated -mtime 0) ]]; then
		echo "deb $mirror trixie-backports main" >"$state/sources.list"
		cat >"$APT_CONFIG" <<-EOF
			Dir::Etc::SourceList "$state/sources.list";
			Dir::Etc::SourceParts "-";
			Dir::State::Lists "$state/lists";
			Dir::State::Status "/dev/null";
			Dir::Cache "$state";
		EOF
		! apt-get -qq --error-on=any update &>/dev/null || touch "$state/updated"
	fi
	exec 8>&-
}

# These kernels come in several packages, and their Kbuild needs Debian 13's compiler and C library.
fill_backports() {
	fill_stock "$1" linux-{base,binary,modules}-"$1"
	unset APT_CONFIG
	"${self%/*}/../in_debian13.sh" "$PWD" sh -c 'apt-get -qq update && DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --yes --no-install-recommends gcc libelf1t64 pahole' >/dev/null
}

fill_source() {
	unpack "$source_package"
	mv "usr/src/$source_package.tar.xz" linux.tar.xz
	rm -r usr
	tar -xf linux.tar.xz --strip-components=1 --wildcards --no-wildcards-match-slash \
		'*/scripts/'{checkpatch.pl,spelling.txt,const_structs.checkpatch} \
		'*/tools/testing/selftests/kselftest*.h'
}

configure_debug() {
	make --silent tinyconfig >/dev/null
	scripts/kconfig/merge_config.sh -m .config "$fragment" >/dev/null
	make --silent olddefconfig >/dev/null 2>&1
	if grep -E '^(# )?CONFIG_' "$fragment" | grep -vxFf .config; then
		echo "These options of $fragment did not take."
		exit 1
	fi
}

fill_debug() {
	local source program

	for program in flex bison bc; do
		command -v $program >/dev/null || unavailable $program
	done
	pkg-config --exists libelf || unavailable libelf-dev
	source=$("$self" source)
	echo "This takes about 15 minutes of processor time."
	mkdir tree build
	tar -xf "$source/linux.tar.xz" --strip-components=1 -C tree
	cd tree
	configure_debug
	nice make --silent -j"$(nproc)" bzImage modules
	make --silent INSTALL_MOD_PATH="$PWD/.." modules_install
	cp arch/x86/boot/bzImage ../vmlinuz
	cp include/config/kernel.release ../release
	cp -a --parents Makefile .config Module.symvers include scripts arch/x86/{Makefile*,include} \
		tools/objtool/objtool ../build
	cd ..
	rm -r tree
}

stock() {
	local image version

	image=$(dependency_of "$1" '^linux-image-')
	version=$(version_of "$image")
	cached "${image}_$version" "${2:-fill_stock}" "${image#linux-image-}"
}

self=$(realpath "$0")
case ${1-} in
stock) echo "${stock_kernels[@]}" ;;
"${stock_kernels[0]}") stock linux-image-amd64 ;;
6.12) stock linux-image-6.12-amd64 ;;
6.1)
	echo "Debian 13 has no kernel 6.1" >&2
	exit 77
	;;
backports)
	if ! (require_privileges) 2>/dev/null; then
		echo "modules for this kernel are built in a Debian 13 root, which only root can enter" >&2
		exit 77
	fi
	command -v debootstrap >/dev/null || unavailable debootstrap
	use_backports
	stock linux-image-amd64 fill_backports
	;;
source)
	version=$(version_of "$source_package")
	cached "linux-source_$version" fill_source
	;;
debug)
	version=$(version_of "$source_package")
	options=$(grep CONFIG_ "$fragment" | sort | sha256sum)
	cached "linux-debug_${version}_${options::12}" fill_debug
	;;
dkms)
	version=$(version_of dkms)
	cached "dkms_$version" unpack dkms
	;;
*)
	echo "usage: $0 6.1|6.12|backports|debug|source|dkms|stock" >&2
	exit 2
	;;
esac
