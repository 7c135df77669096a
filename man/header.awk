# SPDX-License-Identifier: MIT
# A manual page from a public header: each comment, and under it the declarations that it is about.
# Each function also gets a page in `folder` that leads to this one.

function print_comment(    i, listing)
{
	for (i = 1; i <= comment_count; i++) {
		if ((comment[i] ~ /^  /) != listing)
			print (listing = !listing) ? ".EX" : ".EE"
		if (listing)
			verbatim(comment[i])
		else if (comment[i] == "")
			print ".PP"
		else
			prose(comment[i])
	}
	if (listing)
		print ".EE"
}

function print_group(    i)
{
	if (comment_count) {
		print ".PP"
		print_comment()
	}
	if (code_count) {
		print (comment_count ? ".RS 4" : ".PP\n.RS 4") "\n.nf\n.ft B"
		for (i = 1; i <= code_count; i++)
			verbatim(code[i])
		print ".ft R\n.fi\n.RE"
	}
	code_count = comment_count = 0
}

# Returns whether the comment goes on in the next line.
function read_comment(    last)
{
	last = sub(/ *\*\/$/, "")
	if ($0 != "/*" && $0 != "") {
		sub(/^[\/ ]\* ?/, "")
		comment[++comment_count] = $0
	}
	return !last
}

function topic(path)
{
	gsub(/.*\/|\.h>?$/, "", path)
	return path
}

# The header is read twice, since the page begins with its functions' names.
NR == FNR {
	if (/^LT_API/ && match($0, /lt_[a-z0-9_]+\(/)) {
		name = substr($0, RSTART, RLENGTH - 1)
		names = names ", " name
		print ".so man3/" title ".3" >(folder "/" name ".3")
		close(folder "/" name ".3")
	}
	next
}

FNR == 1 || /clang-format o/ { next }
in_comment || /^\/\*/ {
	if (!in_comment && code_count)
		print_group()
	in_comment = read_comment()
	next
}

!begun++ {
	summary = comment[1]
	begin_page(title names, match(summary, /\. /) ? substr(summary, 1, RSTART) : summary)
	print ".SH SYNOPSIS\n.B #include <libtensor/" topic(FILENAME) ".h>\n.PP"
	prose("Build with `pkg-config --cflags --libs " package "`.")
	print ".SH DESCRIPTION"
	if (comment_count == 1 && summary !~ /\. /)
		comment_count = 0
	print_group()
}

# What only C++ sees is a means to the same macros.
/^#ifdef __cplusplus/ { for_cxx = 1 }
/^#(else|endif)/ { for_cxx = 0; next }
for_cxx || /^#ifndef|^#define (LIBTENSOR|OMPI)_|^LT_(BEGIN|END)_DECLS/ { next }

/^#include <libtensor\// { included = included " libtensor-" topic($2) ".3" }
/^#include/ || /^$/ { print_group(); next }

# Arguments on later lines stay in line with those on the first.
{
	if (!/^[ \t]/)
		shift = sub(/^LT_API /, "") ? length("LT_API ") : 0
	else if (shift && match($0, /^\t+/))
		$0 = substr(sprintf("%" 8 * RLENGTH "s", "") substr($0, RLENGTH + 1), shift + 1)
	code[++code_count] = $0
}

END { print_group(); see_also(included " libtensor.7") }
