#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs a program as two MPI ranks on two pretend hosts: network namespaces joined by a veth pair,
# which reach nothing else. They have no names, so they vanish with their processes.
set -euo pipefail

readonly skip_status=77 subnet=192.0.2

skip() {
	echo "$1" >&2
	exit "$skip_status"
}

set_up_host() {
	local name=$1 link=$2 number=$3

	hostname "$name"
	ip link set lo up
	ip address add "$subnet.$number/24" dev "$link"
	ip link set "$link" up
}

on_second_host() {
	nsenter --target "$SECOND_HOST" --net --uts "$@"
}

run_on_first_host() {
	exec 7< <(exec unshare --net --uts setpriv --pdeathsig KILL sh -c 'echo $$; exec sleep infinity')
	read -r SECOND_HOST <&7
	export SECOND_HOST
	ip link add veth1 type veth peer name veth2 netns "$SECOND_HOST" ||
		skip "this kernel makes no veth pair"
	set_up_host first veth1 1
	on_second_host "$0" --set-up second veth2 2
	# mpirun splits the name of its agent at spaces, so it finds this script by a descriptor.
	exec 8<"$0"
	exec mpirun --allow-run-as-root -n 2 --host first,second \
		--mca plm ^slurm --mca plm_rsh_agent "/proc/$$/fd/8 --agent" \
		--mca pml ob1 --mca btl self,tcp \
		--mca btl_tcp_if_include "$subnet.0/24" --mca oob_tcp_if_include "$subnet.0/24" "$@"
}

PATH=$PATH:/usr/sbin:/sbin
case ${1-} in
'' | -h | --help)
	echo "usage: $0 [MPIRUN-OPTION]... PROGRAM [ARGUMENT]..." >&2
	exit 2
	;;
--set-up) set_up_host "${@:2}" ;;
--agent) on_second_host sh -c "${*:3}" ;;
--first-host) run_on_first_host "${@:2}" ;;
*)
	command -v mpirun >/dev/null || skip "missing package openmpi-bin"
	command -v ip >/dev/null || skip "missing package iproute2"
	[[ -e /proc/self/ns/net && -e /dev/fd/0 ]] || skip "/proc is not mounted"
	unshare --net --uts true 2>/dev/null || skip "no right to make network namespaces"
	exec unshare --net --uts "$0" --first-host "$@"
	;;
esac
