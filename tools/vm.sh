#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs a command in QEMU, on a kernel that has the module loaded.
set -euo pipefail
shopt -s inherit_errexit
PATH=$PATH:/usr/sbin:/sbin

usage() {
	cat <<EOF
usage: $0 [--build DIR] [--kernel 6.1|6.12|backports|debug] [--no-iommu] [--four-nodes]
	[--movable] [--disk FILE] [--timeout SECONDS] -- COMMAND...

COMMAND runs as root in the repository's folder. It sees the host's files read-only, and has
\$TMPDIR to write in, \$BUILD, and the module's path in \$TENSORMEM_KO. The guest has two CPUs on
two NUMA nodes, an IOMMU with interrupt remapping, no network, and these devices, all unbound:

	0000:00:04.0  edu
	0000:00:05.0  ivshmem-plain, with 4 MiB in BAR 2
	0000:00:06.0  NVMe, holding FILE or 8 MiB of zeros
	0000:00:08.0  e1000, with no cable
	0000:00:09.0  NVMe with a multipath disk, which a driver_override keeps unbound
	0000:01:00.0  edu, in a slot; turning the slot's power off ejects it for good
	0000:02:00.0  NVMe with no disk and 1 MiB of controller memory in BAR 2, kept unbound likewise
	0000:03:00.0  edu, the first function of a card that is one IOMMU group
	0000:03:00.1  NVMe with no disk, its second function, kept unbound likewise

With --four-nodes it has three CPUs, on nodes 0 to 2. Node 2 has no memory, and node 3 no CPU.
With --movable, a part of each node's memory is in ZONE_MOVABLE.

The status is COMMAND's; or 125 if the kernel reported a bug, the module would not unload or time
ran out; or 77 if a package is missing. The last console is kept as DIR/vm/KERNEL/console.log.
EOF
}

repository=$(realpath "$(dirname "$0")/..")
rig=$repository/tools/vm
bug_report='WARNING:|BUG[: ]|Oops|KASAN:|UBSAN:|cut here|general protection|Kernel panic'
bug_report+='|INFO: (task|trying|rcu)|unreferenced object|kmemleak: .*(leak|disabled)|invalid memtype'
bug_report+='|unlocked secondary bus reset'

parse_arguments() {
	local options

	read -r kernel _ < <("$rig/kernel.sh" stock)
	build=$repository/build iommu=yes nodes=2 movable='' disk='' timeout=''
	options=$(getopt -n "$0" -o +h -l build:,kernel:,no-iommu,four-nodes,movable,disk:,timeout:,help \
		-- "$@") || exit 2
	eval "set -- $options"
	while [[ $1 != -- ]]; do
		case $1 in
		--build) build=$(realpath -m "$2") && shift ;;
		--kernel) kernel=$2 && shift ;;
		--no-iommu) iommu= ;;
		--four-nodes) nodes=4 ;;
		--movable) movable=yes ;;
		--disk) disk=$(realpath -e "$2") && shift || exit 2 ;;
		--timeout) timeout=$2 && shift ;;
		*) usage && exit ;;
		esac
		shift
	done
	command=("${@:2}")
	[[ $kernel != debug ]] || : "${timeout:=3600}"
	: "${timeout:=600}"
	if [[ ${#command[@]} == 0 || ! $kernel =~ ^(6\.1|6\.12|backports|debug)$ ]]; then
		usage >&2
		exit 2
	fi
}

require() {
	command -v "$1" >/dev/null && return
	echo "missing package $2" >&2
	exit 77
}

# Copies the modules that 9p needs into the folder $1, named in the order that they must load in.
copy_boot_modules() {
	local path count=10

	modprobe --dirname "$kernel_folder" --set-version "$(<"$kernel_folder/release")" \
		--config /dev/null --show-depends --all virtio_pci 9pnet_virtio 9p |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
		while read -r path; do
			xz --decompress --force --stdout "$path" >"$1/$count.ko"
			count=$((count + 1))
		done
}

make_initramfs() {
	local root=$scratch/root program

	mkdir -p "$root"/{bin,host,modules,vm}
	cp "$(command -v busybox)" "$rig/guest.sh" "$root/vm"
	for program in sh cp insmod mount switch_root; do
		ln -s /vm/busybox "$root/bin/$program"
	done
	cp "$rig/init.sh" "$root/init"
	copy_boot_modules "$root/modules"
	{
		declare -p kernel_folder repository command
		printf 'export BUILD=%q TENSORMEM_KO=%q\n' "$build" "$folder/tensormem.ko"
	} >"$root/vm/job"
	(cd "$root" && find . | busybox cpio -o -H newc -R 0:0 2>/dev/null) >"$scratch/initramfs"
}

boot() {
	local options='console=ttyS0 loglevel=5 panic=-1 oops=panic intel_iommu=on'
	local machine=q35,kernel-irqchip=split size=(-smp '2,sockets=2' -m 1G) more_nodes=()
	local accelerator=tcg

	# On a busy host the timer check fails for no reason. The rest makes emulation faster.
	options+=' no_timer_check mitigations=off tsc=reliable'
	# With a thread for each CPU, QEMU 7.2 may run code that another CPU has just patched, and
	# newer kernels then die of a stale breakpoint while they boot.
	[[ $kernel != backports ]] || accelerator+=,thread=single
	[[ -z $movable ]] || options+=' movablecore=384M'
	# Without an IOMMU node 1 lies above 4 GiB, so that 32-bit devices need bounce buffers.
	[[ -n $iommu ]] || machine+=,max-ram-below-4g=512M
	if ((nodes == 4)); then
		size=(-smp '3,sockets=3' -m 1280M)
		more_nodes=(-numa 'node,cpus=2' -object 'memory-backend-ram,id=node3,size=256M'
			-numa 'node,memdev=node3')
	fi
	cd "$scratch"
	touch console status
	truncate --size 8M disk disk2
	[[ -z $disk ]] || ln -sf "$disk" disk
	timeout --foreground --kill-after 5 "$timeout" qemu-system-x86_64 \
		-nodefaults -display none -nic none -no-reboot \
		-machine "$machine" -accel "$accelerator" -cpu max,la57=off "${size[@]}" \
		-object memory-backend-ram,id=node0,size=512M -numa node,memdev=node0,cpus=0 \
		-object memory-backend-ram,id=node1,size=512M -numa node,memdev=node1,cpus=1 \
		"${more_nodes[@]}" \
		${iommu:+-device intel-iommu,intremap=on} \
		-fsdev local,id=host,path=/,security_model=none,readonly=on,multidevs=remap \
		-device virtio-9p-pci,addr=3,fsdev=host,mount_tag=host \
		-device edu,addr=4 \
		-object memory-backend-ram,id=shared,size=4M -device ivshmem-plain,addr=5,memdev=shared \
		-drive file=disk,if=none,id=disk,format=raw -device nvme,addr=6,drive=disk,serial=plain \
		-global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off \
		-device pcie-root-port,addr=7,id=bay,chassis=1,slot=1 -device edu,bus=bay \
		-device e1000,addr=8,romfile= \
		-drive file=disk2,if=none,id=disk2,format=raw -device nvme-subsys,id=subsystem \
		-device nvme,addr=9,subsys=subsystem,serial=multipath -device nvme-ns,drive=disk2 \
		-device pcie-root-port,addr=a,id=peer,chassis=2,hotplug=off \
		-device nvme,bus=peer,serial=peer,cmb_size_mb=1 \
		-device pcie-root-port,addr=b,id=card,chassis=3,hotplug=off \
		-device edu,bus=card,addr=0.0,multifunction=on \
		-device nvme,bus=card,addr=0.1,multifunction=on,serial=card \
		-serial file:console -serial stdio -serial file:status \
		-kernel "$kernel_folder/vmlinuz" -initrd initramfs -append "$options" \
		</dev/null 2>qemu.log
}

fail() {
	echo "vm.sh: $1; the console is in $folder/console.log" >&2
	exit 125
}

# The DMA API's checker takes eight mappings of one page for a leak, but a user may make them.
# And 6.1's nvme driver frees its coherent memory only once the disk is closed, which tensorctl
# does after the unbind. The module has no coherent memory.
drop_harmless_reports() {
	sed -i '/cut here/ {
		N; /DMA-API: exceeded . overlapping mappings/ { N; d }
		/DMA-API: .* pending DMA allocations/ { N; /mapped as coherent/ { N; d } }
	}' "$1"
}

judge() {
	local qemu_status=$1

	grep -v 'e1000.0 has no peer' "$scratch/qemu.log" >&2 || true
	tr -d '\r' <"$scratch/console" >"$scratch/log"
	cp "$scratch/log" "$folder/console.log"
	drop_harmless_reports "$scratch/log"
	if grep -aE -m 1 -B 3 -A 150 "$bug_report" "$scratch/log" >&2; then
		fail "the kernel reported a bug"
	fi
	[[ $qemu_status == 0 && -s $scratch/status ]] && exit "$(<"$scratch/status")"
	tail -n 30 "$scratch/log" >&2
	((qemu_status != 124)) || fail "timed out after $timeout s"
	fail "the guest stopped early"
}

build_modules() {
	local arguments=(TENSORMEM_TEST_EXPORTER=m)

	[[ $kernel != debug ]] || arguments+=(TENSORMEM_KUNIT=y)
	if [[ $kernel == backports ]]; then
		SHARED_FOLDER=$kernel_folder "$repository/tools/in_debian13.sh" "$folder" \
			tools/vm/build_module.sh "$kernel_folder/build" /build "${arguments[@]}"
	else
		"$rig/build_module.sh" "$kernel_folder/build" "$folder" "${arguments[@]}"
	fi
}

main() {
	local status=0

	parse_arguments "$@"
	require qemu-system-x86_64 qemu-system-x86
	require busybox busybox-static
	if ldd "$(command -v busybox)" &>/dev/null; then
		echo "missing package busybox-static" >&2
		exit 77
	fi
	require modprobe kmod
	kernel_folder=$("$rig/kernel.sh" "$kernel")
	folder=$build/vm/$kernel
	build_modules >&2

	scratch=$(mktemp --directory "$build/vm/run-XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	make_initramfs
	(boot) || status=$?
	judge $status
}

main "$@"
