/* SPDX-License-Identifier: MIT */
/* The version that was built. */
#include <libtensor/base.h>

#define TEXT(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *lt_version(void)
{
	return VERSION_TEXT(LT_VERSION_MAJOR, LT_VERSION_MINOR, LT_VERSION_PATCH);
}
