#!/bin/bash
# SPDX-License-Identifier: MIT
# Installs the Debian packages that a make target needs and this machine lacks.
# It looks for what a package provides, so that other systems and local builds count too.
set -euo pipefail

: "${CC:=cc}" "${CXX:=c++}" "${PKG_CONFIG:=pkg-config}" "${PYTHON:=/usr/bin/python3}"

build=(gcc libc6-dev binutils pkgconf libhwloc-dev libnuma-dev libjansson-dev libsleef-dev
	libdrm-dev python3 nanopb libnanopb-dev libkissfft-dev liburing-dev libnvme-dev libzip-dev)
server=(libmicrohttpd-dev)
c_tests=(libcmocka-dev liblapack3)
python_package=(python3-dev python3-pip python3-setuptools python3-venv python3-wheel)
module=(kmod xz-utils libelf-dev)
vm=("${module[@]}" qemu-system-x86 busybox-static)
guest_tests=("${vm[@]}" gcc-multilib udev util-linux mount pahole)
vulkan=(libvulkan-dev libshaderc-dev spirv-tools)
lavapipe=(mesa-vulkan-drivers vulkan-validationlayers)
mpi=(libopenmpi-dev openmpi-bin)
debug_kernel=(flex bison bc)
fuzzers=(clang libclang-rt-dev python3-pytest)
manual=(doxygen doxygen2man help2man lowdown)
packaging=("${build[@]}" "${server[@]}" "${vulkan[@]}" "${manual[@]}" zlib1g-dev build-essential debhelper dh-dkms)
optional=()
case ${1-} in
run)
	required=("${build[@]}" zlib1g-dev)
	optional=(dataset-fashion-mnist "${vulkan[@]}" "${server[@]}")
	;;
serve)
	required=("${build[@]}" "${server[@]}" zlib1g-dev python3-venv)
	optional=(curl)
	;;
bench-server)
	required=("${build[@]}" "${server[@]}" zlib1g-dev python3-dev python3-venv)
	;;
bench | run-model | test-onnx | test-sklearn)
	required=("${build[@]}" zlib1g-dev liblapack3 g++ python3-dev python3-venv)
	;;
bench-disk)
	required=("${build[@]}" python3-dev python3-venv fio)
	;;
run-vm)
	required=("${build[@]}" zlib1g-dev "${vm[@]}" dataset-fashion-mnist)
	;;
test)
	required=("${build[@]}" zlib1g-dev "${c_tests[@]}")
	optional=(dataset-fashion-mnist g++ abigail-tools libtcc-dev tcc python3-pytest python3-numpy python3-torch
		"${python_package[@]}" "${vulkan[@]}" "${lavapipe[@]}" "${guest_tests[@]}"
		cmake git man-db "${manual[@]}" "${mpi[@]}" iproute2 "${server[@]}" openssl)
	;;
test-deep | test-kernel)
	required=("${build[@]}" zlib1g-dev "${c_tests[@]}")
	optional=(dataset-fashion-mnist "${guest_tests[@]}" "${debug_kernel[@]}" debootstrap "${fuzzers[@]}")
	[[ $1 == test-kernel ]] || optional+=("${packaging[@]}" lintian "${mpi[@]}" python3-numpy python3-pip openssl)
	;;
test-arm)
	required=(pkgconf python3)
	optional=(clang lld qemu-user)
	;;
test-packages)
	required=("${packaging[@]}" debootstrap util-linux mount)
	;;
test-debian13)
	required=(debootstrap util-linux mount)
	;;
gpu-kit)
	required=("${build[@]}" zlib1g-dev "${c_tests[@]}" python3-dev)
	optional=(dataset-fashion-mnist "${vulkan[@]}")
	;;
lint)
	required=("${build[@]}" zlib1g-dev "${c_tests[@]}" "${module[@]}" libtcc-dev perl sparse
		clang-format clang-tidy clang libclang-rt-dev shellcheck python3-dev python3-venv ca-certificates "${vulkan[@]}"
		libopenmpi-dev "${server[@]}")
	;;
coverage)
	required=(gcovr)
	;;
ci)
	required=()
	optional=(gcc g++ ccache)
	;;
*)
	echo "usage: $0 ci|coverage|run|run-model|run-vm|serve|bench|bench-server|bench-disk|test|test-onnx|test-sklearn|test-deep|test-arm|test-kernel|test-packages|test-debian13|gpu-kit|lint" >&2
	exit 2
	;;
esac

has_module() {
	"$PYTHON" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))' "$1"
}

is_present() {
	local name=${1#lib}

	case $1 in
	gcc) $CC --version ;;
	g++) $CXX --version ;;
	gcc-multilib) $CC -m32 -E -include errno.h -x c /dev/null ;;
	qemu-system-x86) command -v qemu-system-x86_64 ;;
	busybox-static) command -v busybox && ! ldd "$(command -v busybox)" ;;
	qemu-user) command -v qemu-aarch64 ;;
	lld) command -v ld.lld ;;
	abigail-tools) command -v abidw ;;
	libclang-rt-dev) compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*" ;;
	xz-utils) command -v xz ;;
	udev) command -v udevadm ;;
	util-linux) command -v unshare ;;
	build-essential | debhelper | dh-dkms) dpkg-query --status "$1" | grep "^Status: .* installed" ;;
	debootstrap) PATH=$PATH:/usr/sbin command -v debootstrap ;;
	libopenmpi-dev) $PKG_CONFIG --exists ompi-c ;;
	openmpi-bin) command -v mpirun ;;
	iproute2) PATH=$PATH:/usr/sbin command -v ip ;;
	man-db) command -v man ;;
	binutils) command -v objcopy ;;
	pkgconf) $PKG_CONFIG --version ;;
	libc6-dev) $CC -E -include stdio.h -x c /dev/null ;;
	libnvme-dev) $CC -E -include nvme/types.h -x c /dev/null ;;
	liburing-dev | libzip-dev | libmicrohttpd-dev | libdrm-dev | libelf-dev) $PKG_CONFIG --exists "${1%-dev}" ;;
	nanopb) command -v nanopb_generator.py || command -v nanopb_generator ;;
	libnanopb-dev) test -f "$($CC -print-file-name=libprotobuf-nanopb.a)" ;;
	libkissfft-dev) $PKG_CONFIG --exists kissfft-float ;;
	liblapack3) PATH=$PATH:/sbin ldconfig --print-cache | grep liblapack.so.3 ;;
	libtcc-dev) $CC -E -include libtcc.h -x c /dev/null ;;
	spirv-tools) $PKG_CONFIG --exists SPIRV-Tools ;;
	mesa-vulkan-drivers) compgen -G '/usr/share/vulkan/icd.d/lvp_icd*.json' ;;
	vulkan-validationlayers) test -f /usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json ;;
	zlib1g-dev) $PKG_CONFIG --exists zlib ;;
	lib*-dev) $PKG_CONFIG --exists "${name%-dev}" ;;
	python3) has_module xml.etree ;;
	python3-dev) test -f "$("$PYTHON" -c 'import sysconfig as s; print(s.get_path("include"))')/Python.h" ;;
	python3-venv) has_module ensurepip ;;
	python3-*) has_module "${1#python3-}" ;;
	ca-certificates) test -d /etc/ssl/certs ;;
	dataset-*) test -d "/usr/share/datasets/${1#dataset-}" ;;
	*) command -v "$1" ;;
	esac &>/dev/null
}

missing_of() {
	local package

	for package; do
		is_present "$package" || echo "$package"
	done
}

apt_get() {
	local command=(env DEBIAN_FRONTEND=noninteractive DEBCONF_NOWARNINGS=yes
		apt-get -qq -o DPkg::Lock::Timeout=300 "$@")

	if ((EUID == 0)); then
		"${command[@]}"
	elif [[ -t 0 ]]; then
		sudo "${command[@]}"
	else
		sudo --non-interactive "${command[@]}"
	fi >/dev/null
}

can_install() {
	command -v apt-get && { ((EUID == 0)) || command -v sudo; }
} >/dev/null

# The package lists may be absent or stale; they are fetched only if a first try fails.
install_packages() {
	local install=(install --yes --no-install-recommends --no-remove "$@")

	echo "Installing Debian packages: $*"
	apt_get "${install[@]}" 2>/dev/null && return
	apt_get update || true
	apt_get "${install[@]}"
}

mapfile -t missing < <(missing_of "${required[@]}" "${optional[@]}")
((${#missing[@]})) || exit 0

if can_install && ! install_packages "${missing[@]}"; then
	# One optional package that cannot be had must not hold the others back.
	mapfile -t needed < <(missing_of "${required[@]}")
	if ((${#needed[@]} && ${#needed[@]} < ${#missing[@]})); then
		install_packages "${needed[@]}" || true
	fi
fi

mapfile -t missing < <(missing_of "${required[@]}" "${optional[@]}")
((${#missing[@]})) || exit 0
echo "Could not install what is missing. As root: apt-get install ${missing[*]}" >&2
[[ -z $(missing_of "${required[@]}") ]] || exit 1
echo "Going on without the parts that need it." >&2
