#!/bin/bash
# SPDX-License-Identifier: MIT
# udev, with the project's rules, opens the nodes to the group and to no one else.
# shellcheck disable=SC2317 # run_cases calls the cases
# shellcheck source=/dev/null
source "$(dirname "$0")/tap.sh"

EDU=0000:00:04.0
GROUP_ID=4242

tidy_up() {
	eval "${undo-}"
}

opens() {
	setpriv --reuid 1000 --regid 1000 "$2" sh -c "exec 5<>$1"
}

# check_node NODE FOLDER-IN-SYSFS
check_node() {
	local mode

	mode=$(stat --format '%a %g' "$1")
	expect "$mode" "600 0"
	undo="chmod 600 $1; chgrp 0 $1; ${undo-}"
	echo "tensormem:x:$GROUP_ID:" >"$TMPDIR/group"
	# The event is sent again until the daemon has taken it, so that every wait has a bound.
	# The daemon must be gone before the next case, or it would set that case's node too early.
	unshare --mount sh -ec "busybox mount --bind $TMPDIR/group /etc/group
		busybox mount --bind udev /lib/udev/rules.d
		/lib/systemd/systemd-udevd &
		for try in \$(seq 60); do
			udevadm trigger --action=add $2
			sleep 0.5
			[ \$(stat --format %a $1) = 600 ] || break
		done
		kill -KILL \$!
		wait"
	expect "$(stat --format '%a %g' "$1")" "660 $GROUP_ID"
	opens "$1" --groups=$GROUP_ID
	[[ $(opens "$1" --clear-groups 2>&1 || true) == *"Permission denied"* ]]
}

only_the_group_opens_the_control_node() {
	check_node /dev/tensormem /sys/class/misc/tensormem
}

only_the_group_opens_a_device() {
	"$BUILD/bin/tensorctl" bind $EDU
	undo="$BUILD/bin/tensorctl unbind $EDU"
	check_node /dev/tensormem-$EDU /sys/class/tensormem/tensormem-$EDU
}

command -v udevadm >/dev/null || check_node() { skip "missing package udev"; }
run_cases only_the_group_opens_the_control_node only_the_group_opens_a_device
