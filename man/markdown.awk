# SPDX-License-Identifier: MIT
# A manual page from pages of docs/, and perhaps a header after them, which is shown as it is.
# `summary` follows the name, and `related` lists the pages to see also.

function unlink(text,    link, target)
{
	while (match(text, /\[[^][]+\]\([^)]+\)/)) {
		split(substr(text, RSTART + 1, RLENGTH - 2), link, /\]\(/)
		target = link[2] ~ /^https?:/ ? " <" link[2] ">" : ""
		text = substr(text, 1, RSTART - 1) link[1] target substr(text, RSTART + RLENGTH)
	}
	return text
}

# Sentences do not fit side by side on a terminal, so a row becomes an item of a list.
function table_row(    cells, count, i)
{
	count = split(unlink($0), cells, / *\| */)
	print ".TP"
	prose(cells[2])
	for (i = 3; i < count; i++) {
		if (cells[i] == "")
			continue
		# Over the only other column, a heading of one word goes without saying.
		if (count > 4 || columns[i] ~ / /)
			print "\\fI" escape(columns[i]) ":\\fR"
		prose(cells[i])
		print ".br"
	}
}

function heading(macro,    text)
{
	text = $0
	gsub(/^#+ |`/, "", text)
	print macro " " escape(macro == ".SH" ? toupper(text) : text)
	block = "heading"
}

BEGIN { begin_page(title, summary) }

FILENAME ~ /\.h$/ && FNR == 1 { print ".SH HEADER\n.nf" }
FILENAME ~ /\.h$/ { verbatim($0); next }

/^```/ {
	print (fenced = !fenced) ? ".IP \"\" 4\n.EX" : ".EE"
	block = ""
	next
}
fenced { verbatim($0); next }

NR == 1 { $0 = "# Description" }
/^# / { heading(".SH"); next }
/^##+ / { heading(".SS"); next }
/^<!--.*-->$/ || /^\|[-:| ]+$/ { next }
/^$/ { block = block == "heading" ? block : ""; next }

/^\|/ && block == "table" { table_row(); next }
/^\|/ { gsub(/`/, ""); split($0, columns, / *\| */); block = "table"; next }

/^- / { print ".IP \\(bu 2"; $0 = substr($0, 3); block = "text" }
/^[0-9]+\. / { print ".IP " $1 " 4"; $1 = ""; block = "text" }
block == "" { print ".PP" }
{ prose(unlink($0)); block = "text" }

END {
	print ".fi"
	see_also(related)
	print ".PP"
	prose("The pages named *.md are in the source's `docs`, and in `/usr/share/doc/libtensor-dev`.")
}
