# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Runs shell functions as test cases, and prints TAP.

SKIP_STATUS=77

skip() {
	echo "$1"
	exit $SKIP_STATUS
}

expect() {
	[[ $1 == "$2" ]] || {
		echo "expected '$2', got '$1'"
		return 1
	}
}

# Each case runs in a subshell that its first failing command ends. `tidy_up` runs after each.
run_cases() {
	local name output number=0

	echo "1..$#"
	for name; do
		output=$(
			exec 2>&1
			set -eE
			trap 'echo "failed at line $LINENO: $BASH_COMMAND"' ERR
			trap 'trap - ERR; set +e; tidy_up &>/dev/null' EXIT
			"$name"
		)
		case $? in
		0) echo "ok $((++number)) - $name" ;;
		"$SKIP_STATUS") echo "ok $((++number)) - $name # SKIP $output" ;;
		*) printf '%s\nnot ok %d - %s\n' "$output" $((++number)) "$name" ;;
		esac
	done
}
