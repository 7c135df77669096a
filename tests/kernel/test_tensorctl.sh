#!/bin/bash
# SPDX-License-Identifier: MIT
# tensorctl with real drivers, disks and an IOMMU.
# shellcheck disable=SC2317,SC2016 # run_cases calls the cases, and inner shells expand their own
# shellcheck source=/dev/null
source "$(dirname "$0")/tap.sh"

EDU=0000:00:04.0 NVME=0000:00:06.0 PORT=0000:00:07.0 NIC=0000:00:08.0
MULTIPATH_NVME=0000:00:09.0 IN_SHARED_GROUP=0000:00:1f.3 CARD=0000:03:00
devices=/sys/bus/pci/devices
tensorctl=$BUILD/bin/tensorctl
folder=$(mktemp --directory)
export VK_ICD_FILENAMES=/none # an emulated processor would take long to load the host's drivers

state_of() {
	local driver=none

	[[ ! -e $devices/$1/driver ]] || driver=$(cd -P "$devices/$1/driver" && echo "${PWD##*/}")
	echo "$driver $(<"$devices/$1/driver_override") $(<"$devices/$1/iommu_group/type")"
}

# fails_with WORDS COMMAND ADDRESS: it says WORDS, and changes nothing.
fails_with() {
	local before message status=0

	before=$(state_of "$3")
	message=$("$tensorctl" "${@:2}" 2>&1) || status=$?
	[[ $message == *"$1"* ]] || expect "$message" "...$1..."
	expect $status 1
	expect "$(state_of "$3")" "$before"
	[[ $2 == unbind || ! -e /run/tensorctl/$3.json ]]
}

# Prints the file of the disk with that serial number, which appears a little after binding.
disk_of() {
	local try disk

	for ((try = 0; try < 200; try++)); do
		for disk in /sys/block/nvme*; do
			[[ -e /dev/${disk##*/} && -e $disk/device/serial ]] || continue
			[[ $(<"$disk/device/serial") != "$1 "* ]] || break 2
		done
		sleep 0.1
	done
	((try < 200)) && echo "/dev/${disk##*/}"
}

# Starts a process that runs the shell command $1 and then waits, keeping whatever that took.
hold() {
	local answer

	coproc holder { exec "${@:2}" bash -ec "$1; echo ready; read -r"; }
	holder_pid=$!
	read -r answer <&"${holder[0]}"
	expect "$answer" ready
}

tidy_up() {
	[[ -z ${holder_pid-} ]] || { kill "$holder_pid" && wait "$holder_pid"; }
	eval "${undo-}"
}

bind_isolates_and_unbind_restores() {
	"$tensorctl" bind 00:04.0
	expect "$(state_of $EDU)" "tensormem tensormem DMA"
	expect "$(</sys/class/tensormem/tensormem-$EDU/isolation)" strict
	"$tensorctl" bind $EDU
	"$tensorctl" unbind $EDU
	expect "$(state_of $EDU)" "none (null) DMA-FQ"
	fails_with "not bound" unbind $EDU
}

unbind_needs_force_while_the_device_is_open() {
	"$tensorctl" bind $EDU
	hold "exec 5<>/dev/tensormem-$EDU"
	fails_with "process $holder_pid" unbind $EDU
	"$tensorctl" unbind --force $EDU
	expect "$(state_of $EDU)" "none (null) DMA-FQ"
}

unisolated_device_is_bound_only_when_asked() {
	fails_with "share its IOMMU group" bind $IN_SHARED_GROUP
	"$tensorctl" bind --allow-unisolated $IN_SHARED_GROUP
	undo="$tensorctl unbind $IN_SHARED_GROUP"
	[[ $("$tensorctl" info) == *"$IN_SHARED_GROUP: other devices share"*"remedy: move it"* ]]
}

bridge_is_refused() {
	fails_with "is a bridge" bind $PORT
}

disk_mounted_in_another_namespace_is_refused() {
	local disk

	disk=$(disk_of plain)
	busybox mke2fs "$disk"
	hold "busybox mount -t ext2 $disk $folder" unshare --mount
	fails_with "$disk or a partition of it is mounted" bind $NVME
}

mounted_multipath_disk_is_refused() {
	local disk

	echo nvme >$devices/$MULTIPATH_NVME/driver_override
	echo $MULTIPATH_NVME >/sys/bus/pci/drivers/nvme/bind
	undo="busybox umount $folder; echo none >$devices/$MULTIPATH_NVME/driver_override"
	disk=$(disk_of multipath)
	[[ $(realpath "/sys/block/${disk##*/}") == */nvme-subsystem/* ]]
	busybox mke2fs "$disk"
	busybox mount -t ext2 "$disk" "$folder"
	fails_with "$disk or a partition of it is mounted" bind $MULTIPATH_NVME
}

disk_with_a_swap_partition_is_refused() {
	local disk

	disk=$(disk_of plain)
	# An MBR with one partition: type 0x82, 8,192 sectors from sector 2,048.
	printf '\0\0\0\0\x82\0\0\0\0\x08\0\0\0\x20\0\0%048d\x55\xaa' 0 | tr 0 '\0' |
		dd of="$disk" bs=1 seek=446 conv=fsync status=none
	partx --add "$disk"
	undo="busybox swapoff ${disk}p1; partx --delete $disk; head -c 512 /dev/zero >$disk"
	busybox mkswap "${disk}p1"
	busybox swapon "${disk}p1"
	fails_with "is swap" bind $NVME
}

disk_that_a_process_has_open_is_refused() {
	hold "exec 5<$(disk_of plain)"
	fails_with "process $holder_pid" bind $NVME
}

# tensorctl runs in a PID namespace of its own, whose /proc shows no other process.
disk_open_outside_the_pid_namespace_is_refused() {
	local disk node message

	disk=$(disk_of plain)
	for node in "$disk" "${disk%n*}"; do
		exec 5<"$node"
		message=$(unshare --pid --fork --mount-proc "$tensorctl" bind $NVME 2>&1 5<&-) || true
		exec 5<&-
		expect "$message" "tensorctl: $NVME is in use: $node is open in another namespace or in the kernel"
	done
	unshare --pid --fork --mount-proc "$tensorctl" bind $NVME
	"$tensorctl" unbind $NVME
}

card_is_bound_and_unbound_whole() {
	local before

	before="$(state_of $CARD.0) $(state_of $CARD.1)"
	fails_with "bind --group" bind $CARD.0
	if [[ $(uname -r) == 6.1.* ]]; then
		fails_with "boot with iommu.strict=1" bind $CARD.0 --group
		# That kernel changes the domain only of a group of one.
		echo 1 >$devices/$CARD.1/remove
		echo DMA >$devices/$CARD.0/iommu_group/type
		echo 1 >/sys/bus/pci/rescan
		echo none >$devices/$CARD.1/driver_override
		echo $CARD.1 >$devices/$CARD.1/driver/unbind
		before=${before//DMA-FQ/DMA}
	fi
	"$tensorctl" bind --group $CARD.0
	expect "$(cat /sys/class/tensormem/tensormem-$CARD.[01]/isolation)" $'strict\nstrict'
	exec 5<>/dev/tensormem-$CARD.1
	fails_with "$CARD.1 is in use" unbind $CARD.0 --group
	exec 5<&-
	"$tensorctl" unbind --group $CARD.0
	expect "$(state_of $CARD.0) $(state_of $CARD.1)" "$before"
}

failed_bind_is_rolled_back() {
	local bind_file=/sys/bus/pci/drivers/tensormem/bind

	busybox mount --bind /dev/full $bind_file
	undo="busybox umount $bind_file"
	fails_with "is as it was" bind $NVME
	disk_of plain
}

idle_disk_gets_its_driver_and_domain_back() {
	busybox dd if=/dev/zero of="$(disk_of plain)" bs=1M count=8 conv=fsync
	"$tensorctl" bind $NVME
	expect "$(state_of $NVME)" "tensormem tensormem DMA"
	"$tensorctl" unbind $NVME
	expect "$(state_of $NVME)" "nvme (null) DMA-FQ"
	disk_of plain
}

network_interface_in_use_is_refused() {
	modprobe --quiet e1000 || skip "this kernel has no network driver"
	undo="rmmod e1000"
	busybox ip link set eth0 up
	fails_with "eth0 is up" bind $NIC
	busybox ip link set eth0 down
	"$tensorctl" bind $NIC
	"$tensorctl" unbind $NIC
	hold true unshare --net
	busybox ip link set eth0 netns "$holder_pid"
	fails_with "another network namespace" bind $NIC
}

info_sees_the_machine() {
	local report fact

	report=$("$tensorctl" info --json)
	# Newer kernels have vgem on the faux bus, whose devices an older libdrm does not list.
	[[ -e /sys/bus/faux/devices/vgem || $report == *'"driver": "vgem"'* ]]
	for fact in '"usable_nodes":2' '"cpu:1"' '"loaded":true,"usable":true' \
		'"present":true,"remaps_interrupts":true' '"bound_devices":[]'; do
		[[ ${report//[$' \n']/} == *"$fact"* ]] || expect "$report" "...$fact..."
	done
}

buffers_are_summed_by_process_and_node() {
	local report owner='"pid":%d,"command":"hold_buffers","node":%d,"buffers":%d,"bytes":%d,'
	local pid answer

	coproc holder { exec "$BUILD/guest/hold_buffers" 0 4096 1 8192 1 65536; }
	pid=$! holder_pid=$!
	read -r answer <&"${holder[0]}"
	expect "$answer" ready
	report=$("$tensorctl" buffers --json)
	# shellcheck disable=SC2059
	for answer in "$(printf "$owner" $pid 0 1 4096)" "$(printf "$owner" $pid 1 2 73728)" \
		'"all_users":{"buffers":3,"bytes":77824}'; do
		[[ ${report//[$' \n']/} == *"$answer"* ]] || expect "$report" "...$answer..."
	done
}

modprobe nvme
run_cases bind_isolates_and_unbind_restores unbind_needs_force_while_the_device_is_open \
	unisolated_device_is_bound_only_when_asked bridge_is_refused \
	disk_mounted_in_another_namespace_is_refused mounted_multipath_disk_is_refused \
	disk_with_a_swap_partition_is_refused disk_that_a_process_has_open_is_refused \
	disk_open_outside_the_pid_namespace_is_refused card_is_bound_and_unbound_whole \
	failed_bind_is_rolled_back idle_disk_gets_its_driver_and_domain_back \
	network_interface_in_use_is_refused info_sees_the_machine \
	buffers_are_summed_by_process_and_node
rmmod nvme
