/* SPDX-License-Identifier: MIT */
/* The errors that every back end reports in the same words. */
#include "command/command.h"

#include <inttypes.h>

#include "core/error.h"

lt_status fail_index(const struct command *command, int64_t index, int64_t extent)
{
	return fail(LT_ERR_INDEX, command->op,
		    "index %" PRId64 " is out of range for axis %d, of extent %" PRId64, index,
		    command->index.axis, extent);
}
