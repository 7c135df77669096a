#!/bin/bash
# SPDX-License-Identifier: MIT
# Prints the folder that holds a kernel, after fetching or building it if the cache lacks it.
# Debian's packages are unpacked, never installed. The status is 77 if they cannot be had.
#
#   6.1, 6.12, debug   vmlinuz, release, lib/modules/, and build/ to compile modules against
#   source             the source's archive, with checkpatch and the kselftest headers unpacked
#   dkms               the files of the dkms package
#   stock              no folder, but the names of the kernels that this Debian has, its own first
set -euo pipefail
shopt -s inherit_errexit
unset MAKEFLAGS MFLAGS MAKELEVEL CC CFLAGS CPPFLAGS LDFLAGS
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

# shellcheck source=tools/cache.sh
source "$(dirname "$0")/../cache.sh"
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
	unpack "linux-image-$release" "$headers" "$common" "$kbuild"
	[[ -d lib ]] || ln -s usr/lib lib
	depmod --basedir . "$release"
	# The headers name each other by the paths that they would be installed at.
	sed -i "s| /usr/src/| $entry/usr/src/|" "usr/src/$headers/Makefile"
	ln -s "usr/src/$headers" build
	mv "boot/vmlinuz-$release" vmlinuz
	echo "$release" >release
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
	cached "${image}_$version" fill_stock "${image#linux-image-}"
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
	echo "usage: $0 6.1|6.12|debug|source|dkms|stock" >&2
	exit 2
	;;
esac
