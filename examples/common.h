/* SPDX-License-Identifier: MIT */
/* Helpers that the example programs share. A failure ends the program with a message. */
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <libtensor/error.h>
#include <time.h>

double seconds_on(clockid_t clock);
void *allocate(size_t count, size_t size);
uint64_t parse_number(const char *option, const char *text, uint64_t least, uint64_t most);

/* Once this is the library's error handler, no call of the library needs a check. */
lt_error_handler exit_on_error;

/* Ends the program with the library's last error unless `succeeded` is true. */
void require(bool succeeded);

#endif
