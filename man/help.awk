# SPDX-License-Identifier: MIT
# A manual page from a program's --help, as argp writes it when its lines may be of any length.

/^(Usage:|  or: ) / { $1 = $2 = ""; usages[++usage_count] = substr($0, 3); next }

!begun++ {
	begin_page(title, match($0, /\. /) ? substr($0, 1, RSTART) : $0)
	print ".SH SYNOPSIS"
	for (i = 1; i <= usage_count; i++)
		print ".B " escape(title) "\n" escape(usages[i]) "\n.br"
	print ".SH DESCRIPTION"
}

/^$/ || /^Mandatory or optional arguments/ { next }

# An option or a command, and after a gap what it does.
/^ / {
	sub(/^ +/, "")
	gap = match($0, /  +/) ? RSTART : length($0) + 1
	print ".TP"
	prose("`" substr($0, 1, gap - 1) "`")
	if (gap <= length($0))
		prose(substr($0, gap))
	next
}

{ print ".PP"; prose($0) }

END { see_also(related) }
