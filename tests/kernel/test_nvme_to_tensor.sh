#!/bin/bash
# SPDX-License-Identifier: MIT
# The example, on made-up images and untrained weights. library_disk.c counts its system calls.
set -uo pipefail

address=0000:00:06.0 disk=/dev/nvme0n1 held=20 used=6
example=$BUILD/bin/nvme_to_tensor
data=$(mktemp --directory)
weights=$data/weights.safetensors
trap 'rm -rf "$data"' EXIT
tests=0 failures=0

check() {
	local output

	if output=$("$1" 2>&1); then
		echo "ok $((++tests)) - $1"
	else
		echo "not ok $((++tests)) - $1"
		echo "# ${output//$'\n'/$'\n'# }"
		failures=1
	fi
}

be32() {
	local word escaped

	for word; do
		printf -v escaped '\\x%02x' $((word >> 24)) $((word >> 16 & 255)) $((word >> 8 & 255)) $((word & 255))
		printf '%b' "$escaped"
	done
}

# Any bytes will do for pixels, as long as they vary.
write_dataset() {
	local part=$1 count=$2 i

	{ be32 0x803 "$count" 28 28 && head -c $((count * 784)) "$BASH"; } >"$data/$part-images-idx3-ubyte"
	{
		be32 0x801 "$count"
		for ((i = 0; i < count; i++)); do
			printf '%b' "\\x0$((i * 7 % 10))"
		done
	} >"$data/$part-labels-idx1-ubyte"
}

# Writes the file over the start of the disk, through the kernel's driver.
write_disk() {
	local tries=0

	until [[ -b $disk ]] && dd if="$1" of=$disk bs=1M conv=fsync,nocreat status=none; do
		((++tries < 200)) || return
		sleep 0.05
	done
}

# Runs the example with the default memlock limit, and no capability to pass it.
classify_disk() {
	(ulimit -l 8192 && exec setpriv --bounding-set -ipc_lock "$example" "$weights" "$@")
}

a_blank_disk_is_refused() {
	local output

	! output=$(classify_disk $address 2>&1) && echo "$output" &&
		[[ $output == *'no IDX file of 28 x 28 images at byte 0'* ]]
}

the_disk_gives_the_pixels_and_classes_that_the_files_give() {
	local expected actual

	expected=$("$example" "$weights" --list --count $used --data "$data") &&
		actual=$(classify_disk --list --count $used $address) || return
	echo "$actual"
	[[ $expected == *"of $used images"* && ${actual#*$'\n'} == "$expected" ]]
}

write_dataset train 1
write_dataset t10k 1
"$BUILD/bin/fashion_mnist" --data "$data" --epochs 0 --save "$weights" >/dev/null
write_dataset t10k $held
cat "$data"/t10k-{images-idx3,labels-idx1}-ubyte >"$data/disk"
head -c 64K /dev/zero >"$data/zeros"

echo 1..2
modprobe nvme
write_disk "$data/disk"
"$BUILD/bin/tensorctl" bind $address >/dev/null
check the_disk_gives_the_pixels_and_classes_that_the_files_give
"$BUILD/bin/tensorctl" unbind $address >/dev/null

write_disk "$data/zeros"
modprobe --remove nvme
"$BUILD/bin/tensorctl" bind $address >/dev/null
check a_blank_disk_is_refused
"$BUILD/bin/tensorctl" unbind $address >/dev/null
((!failures))
