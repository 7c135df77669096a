# SPDX-License-Identifier: MIT
# Doxygen's input filter. In a public header, a plain comment describes every declaration below it, up
# to the next empty line. Doxygen wants a comment of its own kind before each one.

# Join the lines of a comment, and escape what Doxygen would take for markup.
\|^/\*| {
	:more
	\|\*/$|! { N; b more }
	s/[\\@&$#<>%"|]/\\&/g
	s|^/\*|/**|
	h
	d
}
# A page needs a summary, even if its function has no comment.
/^$/ { s|^|/** A function of libtensor. */|; h; d }
/^LT_API/ { x; p; x }
