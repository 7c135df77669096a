#!/bin/bash
# SPDX-License-Identifier: MIT
# For scripts that fetch or build something once, and keep it in the user's cache.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/libtensor

unavailable() {
	echo "missing package $1" >&2
	exit 77
}

# Runs the command "${@:2}" in an empty folder, which gets the name $1 only once it is complete.
cached() {
	local entry=$cache/$1

	if [[ ! -d $entry ]]; then
		mkdir -p "$cache"
		exec 9>"$entry.lock"
		flock 9
	fi
	if [[ ! -d $entry ]]; then
		echo "Preparing $entry, once." >&2
		rm -rf "$entry.part"
		mkdir "$entry.part"
		(
			cd "$entry.part" || exit
			"${@:2}"
		) >&2
		mv "$entry.part" "$entry"
	fi
	echo "$entry"
}
