#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs the job in the guest. The serial ports carry the console, the job's output and its status.
set -eu
trap '/run/vm/busybox poweroff -f' EXIT

declare kernel_folder repository
declare -a command
# shellcheck source=/dev/null
source /run/vm/job
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin HOME=/run/tmp TMPDIR=/run/tmp

mount_the_rest() {
	mkdir -m 1777 /run/tmp /dev/shm
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr
	/run/vm/busybox mount -t debugfs debugfs /sys/kernel/debug
	/run/vm/busybox mount -t cgroup2 cgroup2 /sys/fs/cgroup
}

# The job's modprobe, and the one that the kernel calls, must find the guest's modules.
redirect_modprobe() {
	ln -s "$kernel_folder" /run/vm/kernel
	export MODPROBE_OPTIONS='-d /run/vm/kernel'
	printf '#!/bin/sh\nexec /sbin/modprobe %s "$@"\n' "$MODPROBE_OPTIONS" >/run/vm/modprobe
	chmod +x /run/vm/modprobe
	echo /run/vm/modprobe >/proc/sys/kernel/modprobe
}

# kmemleak reports an object that is five seconds old and that two scans found unchanged.
report_leaks() {
	local kmemleak=/sys/kernel/debug/kmemleak

	[[ -e $kmemleak ]] || return 0
	echo scan >$kmemleak
	sleep 5
	echo scan >$kmemleak
	cat $kmemleak
}

mount_the_rest
redirect_modprobe
echo 120 >/proc/sys/kernel/hung_task_timeout_secs
echo 7 >/proc/sys/kernel/printk
# Otherwise the DMA API's checker reports only the first error.
[[ ! -d /sys/kernel/debug/dma-api ]] || echo 1 >/sys/kernel/debug/dma-api/all_errors
# So that loading the nvme driver always makes the first disk nvme0n1.
for address in 00:09.0 02:00.0 03:00.1; do
	echo none >/sys/bus/pci/devices/0000:$address/driver_override
done
modprobe --all vgem aer_inject
insmod "${TENSORMEM_KO%/*}/test_exporter.ko"
insmod "${TENSORMEM_KO%/*}/test_driver.ko"
insmod "$TENSORMEM_KO"

exec 3>/dev/ttyS1 4>/dev/ttyS2
stty raw <&3
stty raw <&4
cd "$repository"
status=0
(exec "${command[@]}") </dev/null >&3 2>&3 3>&- 4>&- || status=$?

[[ ! -d /sys/module/tensormem ]] || rmmod tensormem
report_leaks
echo $status >&4
# Closing a port waits until all of its output has left.
stty raw <&3
exec 3>&- 4>&-
