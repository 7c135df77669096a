#!/bin/bash
# SPDX-License-Identifier: MIT
# Installs the packages in this folder, uses them as an ordinary user, and purges them. It changes
# the system, so in_fresh_root.sh runs it, in a root that is thrown away.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8

[[ $PWD == /tmp/test && -x in_fresh_root.sh ]] || { echo "Run make test-packages." >&2 && exit 2; }

passed=0
trap 'echo "$passed passed, $(($? != 0)) failed, 0 skipped"' EXIT

# Runs the function $1, whose output is shown only if it fails.
check() {
	local status

	set +e
	(set -ex && "$1") >/tmp/log 2>&1
	status=$?
	set -e
	((status == 0)) || { tail -n 60 /tmp/log && echo "FAILED: ${1//_/ }" && exit 1; }
	echo "ok: ${1//_/ }"
	passed=$((passed + 1))
}

apt_install() {
	apt-get install --yes --no-install-recommends "$@"
}

as_user() {
	setpriv --reuid nobody --regid nogroup --clear-groups env HOME="$PWD" "$@"
}

readme_block() {
	sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`\$/q;/^\`\`\`/!p}" \
		<(sed -n '/^## A whole program$/,$p' README.md)
}

list_files() {
	find / -xdev \( -path /tmp -o -path /run -o -path /var/cache -o -path /var/log \) -prune -o -print | sort
}

# What they depend on comes first, so that the list of files differs by their own alone.
their_dependencies_install() {
	local needed

	apt-get update
	mapfile -t needed < <(apt_install --simulate ./*.deb | awk '$1 == "Inst" && $2 !~ /tensor/ { print $2 }')
	apt_install "${needed[@]}" "linux-headers-$(dpkg --print-architecture)" cmake g++ pkgconf man-db \
		mesa-vulkan-drivers libshaderc1
	list_files >/tmp/before
}

the_core_packages_install_without_the_others() {
	apt_install ./libtensor{0,-dev,-tools}_*.deb ./tensormem-dkms_*.deb
	test -z "$(dpkg-query --show --showformat '${Depends}\n' 'libtensor*' tensormem-dkms | grep mpi)"
}

dkms_has_built_the_module() {
	local kernel

	kernel=$(ls /lib/modules)
	dkms status tensormem -k "$kernel" | grep ': installed'
	modinfo -k "$kernel" --field vermagic tensormem | grep "^$kernel "
}

the_group_and_the_udev_rules_are_there() {
	getent group tensormem
	grep 'GROUP="tensormem"' /lib/udev/rules.d/60-tensormem.rules
}

the_main_job_names_the_package_of_its_data() {
	as_user libtensor-fashion-mnist 2>error && return 1
	grep 'install dataset-fashion-mnist' error
}

learns() {
	as_user "$@" --epochs 1 | tee output
	grep -E '^epoch 1/1 .* test accuracy 8[0-9]\.' output
}

the_main_job_learns() {
	apt_install dataset-fashion-mnist
	learns libtensor-fashion-mnist
}

tensorctl_runs() {
	as_user tensorctl info
}

the_server_installs_and_is_off() {
	apt_install ./tensor-server_*.deb
	as_user tensor-server --version
	test -d /var/lib/tensor-server
	test ! -e /etc/systemd/system/multi-user.target.wants/tensor-server.service
}

pkg_config_builds_the_readme_program() {
	# shellcheck disable=SC2046 # They are several words.
	as_user cc fit.c -o fit $(pkg-config --cflags --libs libtensor)
	as_user ./fit | diff - <(readme_block text)
}

vulkan_finds_its_compiler() {
	LT_DEVICE=vulkan:0 as_user ./fit | diff - <(readme_block text)
}

cmake_builds_it_too() {
	as_user cmake -B build
	as_user cmake --build build
	as_user build/fit | diff - <(readme_block text)
	test "$(as_user build/sum)" = 6
}

two_ranks_learn() {
	apt_install ./libtensor-mpi*.deb
	learns mpirun -n 2 --oversubscribe libtensor-fashion-mnist
	grep "^rank 1 of 2" output
}

cmake_finds_the_mpi_component() {
	as_user cmake -B build -DRANKS=ON
	as_user cmake --build build
	test "$(as_user mpirun -n 2 --oversubscribe build/ranks)" = $'2\n2'
}

each_function_and_program_has_a_page() {
	local names

	mapfile -t names < <(nm -D --defined-only /usr/lib/*/libtensor*.so.0 | grep -o '\blt_\w*')
	man --where "${names[@]}" libtensor tensormem tensorctl tensor-server libtensor-fashion-mnist
	man lt_matmul | grep 'lt_tensor \* *lt_matmul('
}

# The group stays, as Debian's custom is. So do DKMS's own signing key and depmod's indexes.
a_purge_leaves_nothing() {
	apt-get purge --yes tensor-server libtensor0 tensormem-dkms dataset-fashion-mnist
	list_files | grep -vE '^/var/lib/dkms/mok\.|^/usr/lib/modules/[^/]*/modules\.' | diff /tmp/before -
}

chown nobody .
readme_block c >fit.c
check their_dependencies_install
check the_core_packages_install_without_the_others
check dkms_has_built_the_module
check the_group_and_the_udev_rules_are_there
check the_main_job_names_the_package_of_its_data
check the_main_job_learns
check tensorctl_runs
check the_server_installs_and_is_off
check pkg_config_builds_the_readme_program
check vulkan_finds_its_compiler
check cmake_builds_it_too
if compgen -G 'libtensor-mpi*.deb' >/dev/null; then
	check two_ranks_learn
	check cmake_finds_the_mpi_component
fi
check each_function_and_program_has_a_page
check a_purge_leaves_nothing
