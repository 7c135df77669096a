#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs nvme_to_tensor in QEMU, and checks it against the same images read from files on the host.
# usage: nvme_in_vm.sh BUILD WEIGHTS DATA DISK IMAGES
set -euo pipefail

build=$(realpath "$1") weights=$(realpath "$2") data=$3 disk=$4 images=$5
address=0000:00:06.0
classify=("$build/bin/nvme_to_tensor" --count "$images" "$weights")

host=$("${classify[@]}" --data "$data")

echo "Booting QEMU, where a reader drives an NVMe controller itself, and takes $images images from an emulated disk."
# shellcheck disable=SC2016 # the guest's shell expands these
output=$("$(dirname "$0")/../tools/vm.sh" --build "$build" --disk "$disk" -- \
	sh -c '"$BUILD/bin/tensorctl" bind "$0" && "$@" "$0"' $address "${classify[@]}") || {
	status=$?
	echo "$output" >&2
	exit $status
}
guest=${output##*$'\n'}

echo "${output%$'\n'*}"
echo "guest, from the disk:  $guest"
echo "host, from the files:  $host"
if [[ $guest != "$host" ]]; then
	echo "The guest and the host differ." >&2
	exit 1
fi
