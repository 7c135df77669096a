/* SPDX-License-Identifier: MIT */
/* Keeping an error of queued work until a later call reports it. */
#include "core/failure.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"

#define NO_MEMORY "out of memory, even for the message"

static struct failure no_memory = {
	1, { LT_ERR_MEMORY, 0, "", "", NO_MEMORY, .reported_by = "", .message = NO_MEMORY }
};

struct failure *failure_of_last_error(void)
{
	lt_error error = *lt_last_error();
	const char **strings[] = { &error.function, &error.arguments, &error.text,
				   &error.reported_by, &error.message };
	size_t name_bytes = error.name_count * sizeof(*error.names), bytes = name_bytes;
	struct failure *failure;
	char *next;

	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		bytes += strlen(*strings[i]) + 1;
	failure = malloc(sizeof(*failure) + bytes);
	if (!failure)
		return &no_memory;
	error.status = failed();
	error.names = memcpy(failure + 1, error.names, name_bytes);
	next = (char *)(failure + 1) + name_bytes;
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		const char *original = *strings[i];

		*strings[i] = next;
		next = stpcpy(next, original) + 1;
	}
	*failure = (struct failure){ 1, error };
	return failure;
}

struct failure *failure_retain(struct failure *failure)
{
	if (failure)
		count_up(&failure->references);
	return failure;
}

void failure_release(struct failure *failure)
{
	if (failure && failure != &no_memory && count_down(&failure->references))
		free(failure);
}
