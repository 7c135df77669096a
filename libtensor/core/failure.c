/* SPDX-License-Identifier: MIT */
/* An error that is kept for later. */
#include "core/failure.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"

static struct failure no_memory = { 1, LT_ERR_MEMORY, "out of memory, even for the message" };

struct failure *failure_of_last_error(void)
{
	size_t bytes = strlen(lt_error_message()) + 1;
	struct failure *failure = malloc(sizeof(*failure) + bytes);

	if (!failure)
		return &no_memory;
	*failure = (struct failure){ 1, failed(), memcpy(failure + 1, lt_error_message(), bytes) };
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
