#!/bin/bash
# SPDX-License-Identifier: MIT
# Gets what building the kernel tests needs, and the kernels named. If this machine cannot run
# the tests, it says why and the status is 77.
set -euo pipefail

if [[ $(uname -m) != x86_64 ]]; then
	echo "the guest runs the host's programs, and so needs an x86-64 host" >&2
	exit 77
fi
if ! ${CC:-cc} -m32 -E -include errno.h -x c /dev/null &>/dev/null; then
	echo "missing package gcc-multilib" >&2
	exit 77
fi
for kernel in source "$@"; do
	"$(dirname "$0")/kernel.sh" "$kernel" >/dev/null
done
