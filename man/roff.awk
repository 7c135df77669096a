# SPDX-License-Identifier: MIT
# Writing roff, for the other scripts here. They are given `title`, `section` and `version`.

function escape(text)
{
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	gsub(/\^/, "\\(ha", text)
	gsub(/~/, "\\(ti", text)
	gsub(/×/, "\\(mu", text)
	sub(/^\./, "\\\\\\&.", text)
	return text
}

# Makes bold what stands between two of `mark`, which is a regular expression.
function embolden(text, mark,    parts, count, i)
{
	count = split(text, parts, mark)
	text = parts[1]
	for (i = 2; i <= count; i++)
		text = text ((bold = !bold) ? "\\fB" : "\\fR") parts[i]
	return text
}

function prose(text)
{
	sub(/^[ \t]+/, "", text)
	print embolden(escape(text), "`|\\*\\*")
}

# In roff, tab stops are not eight characters apart.
function verbatim(text,    at)
{
	while ((at = index(text, "\t")))
		text = substr(text, 1, at - 1) substr("        ", 1, 8 - (at - 1) % 8) substr(text, at + 1)
	print escape(text)
}

function begin_page(names, summary)
{
	printf ".TH %s %s \"\" \"libtensor %s\"\n", escape(toupper(title)), section, version
	print ".nr HY 0\n.nh\n.ad l\n.SH NAME"
	sub(/\.$/, "", summary)
	print escape(names " - " summary)
}

function see_also(pages,    list, count, i)
{
	print ".SH SEE ALSO"
	count = split(pages, list)
	for (i = 1; i <= count; i++) {
		match(list[i], /\.[0-9]$/)
		printf ".BR %s (%s)%s\n", escape(substr(list[i], 1, RSTART - 1)),
		       substr(list[i], RSTART + 1), i < count ? "," : ""
	}
}
