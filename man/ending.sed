# SPDX-License-Identifier: MIT
# doxygen2man ends a function's page with every other function of its header, and with a company's
# copyright. This puts a reference to the header's own page in their place.
/^\.B #include <libtensor\// h
/^\.SH SEE ALSO/,$ {
	$! d
	g
	s|.*/\(.*\)\.h>|.BR libtensor\\-\1 (3)|
	i .PP
	a has the types, and the rules that this header's functions share.
}
