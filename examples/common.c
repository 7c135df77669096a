/* SPDX-License-Identifier: MIT */
/* Helpers that the example programs share. */
#include "common.h"

#include <argp.h>
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void *allocate(size_t count, size_t size)
{
	void *block = calloc(count, size);

	if (!block)
		err(EXIT_FAILURE, "allocate %zu times %zu bytes", count, size);
	return block;
}

uint64_t parse_number(const char *option, const char *text, uint64_t least, uint64_t most)
{
	uint64_t number;
	char *end;

	errno = 0;
	number = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || number < least || number > most)
		errx(argp_err_exit_status,
		     "%s: \"%s\" is not a whole number from %" PRIu64 " to %" PRIu64, option, text,
		     least, most);
	return number;
}

void exit_on_error(lt_status status, const char *message, void *context)
{
	errx(EXIT_FAILURE, "%s", message);
}

void require(bool succeeded)
{
	if (!succeeded)
		errx(EXIT_FAILURE, "%s", lt_error_message());
}
