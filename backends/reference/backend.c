/* SPDX-License-Identifier: MIT */
/* The reference back end's table of functions. */
#include "reference/commands.h"

static bool reference_supports(const struct device *device, const struct command *command)
{
	return command->kind != COMMAND_NORMALIZE && !command->epilogue && !is_shortcut(command);
}

const struct backend reference_backend = {
	.supports = reference_supports,
	.run = {
		[COMMAND_MAP] = reference_map,
		[COMMAND_REDUCE] = reference_reduce,
		[COMMAND_MATMUL] = reference_matmul,
		[COMMAND_CONV] = reference_conv,
		[COMMAND_POOL] = reference_pool,
		[COMMAND_GATHER] = reference_gather,
		[COMMAND_SCATTER] = reference_scatter,
		[COMMAND_SORT] = reference_sort,
		[COMMAND_SCAN] = reference_scan,
		[COMMAND_SEARCH] = reference_search,
	},
};
