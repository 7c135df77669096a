#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs test programs in the guest, marking where each one's output ends for tools/run_tests.py.
export CMOCKA_MESSAGE_OUTPUT=TAP

limit=300
[[ ! -e /sys/kernel/debug/kmemleak ]] || limit=1200

for program; do
	echo "running $program" >/dev/kmsg
	timeout --kill-after 10 $limit "$program"
	printf '\n== exit status %d\n' $?
done
