#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs clang-tidy on a file, unless it has passed before with the same headers, flags and checks.
set -euo pipefail

file=$1
shift
passes=${XDG_CACHE_HOME:-$HOME/.cache}/libtensor/tidy

listed=$(${CC:-cc} -M -MT '' "$@" "$file" | tr -d ':\\\n')
read -ra inputs <<<"$listed"
key=$({
	clang-tidy --version | grep version
	clang-tidy --dump-config "$file" --
	echo "$file" "$@"
	cat "$0" "${inputs[@]}"
} | sha256sum)
[[ ! -e $passes/${key%% *} ]] || exit 0

# Without carets, clang does not print a count of the warnings that it hid in system headers.
clang-tidy --quiet "$file" -- "$@" -fno-caret-diagnostics
mkdir -p "$passes" && touch "$passes/${key%% *}"
