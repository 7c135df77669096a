/* SPDX-License-Identifier: MIT */
/* The CPU back end's table of functions. */
#include "core/error.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/team.h"
#include "cpu/ukernels/linear/strips.h"
#include "cpu/ukernels/reduce/normalize.h"

/* Devices are opened one at a time, and `cpu` is opened before any of its NUMA nodes. */
static lt_status cpu_open(struct device *device)
{
	if (device->node != ANY_NODE)
		return LT_OK;
	TRY(isa_choose());
	TRY(topology_load());
	return teams_open();
}

/* Max pooling's gradient takes an epilogue, since an activation's gradient so often follows it. */
static bool takes_epilogue(const struct command *command)
{
	return command->kind == COMMAND_MATMUL || command->kind == COMMAND_LINEAR ||
	       (command->kind == COMMAND_CONV && command->conv.pass == CONV_FORWARD) ||
	       (command->kind == COMMAND_POOL && command->pool.pass == POOL_MAX_GRAD);
}

static bool cpu_supports(const struct device *device, const struct command *command)
{
	if (command->epilogue)
		return takes_epilogue(command);
	if (command->kind == COMMAND_ATTENTION)
		return cpu_supports_attention(command);
	if (command->kind == COMMAND_CONV && command->conv.is_typed)
		return cpu_supports_typed_conv(command);
	if (command->kind == COMMAND_BATCH_NORM_GRAD) {
		const int64_t *dims = command->in[0]->shape.dims;

		return (dims[2] > 1 ? dims[2] : dims[1]) >= MIN_BATCH_RUN;
	}
	if (command->kind == COMMAND_LINEAR)
		return command->linear.block % MIN_GROUP == 0;
	if (command->kind == COMMAND_NORMALIZE || command->kind == COMMAND_NORMALIZE_GRAD) {
		int64_t length = command->in[0]->shape.dims[command->normalize.axis];

		return (command->kind == COMMAND_NORMALIZE || length >= MIN_GRADIENT_LENGTH) &&
		       length <= MAX_NORMALIZED_LENGTH;
	}
	return true;
}

const struct backend cpu_backend = {
	.open = cpu_open,
	.supports = cpu_supports,
	.confine = team_confine,
	.parallel_for = team_run,
	.filter_panel_width = cpu_filter_panel_width,
	.run = {
		[COMMAND_MAP] = cpu_map,
		[COMMAND_REDUCE] = cpu_reduce,
		[COMMAND_MATMUL] = cpu_matmul,
		[COMMAND_LINEAR] = cpu_linear,
		[COMMAND_CONV] = cpu_conv,
		[COMMAND_POOL] = cpu_pool,
		[COMMAND_GATHER] = cpu_gather,
		[COMMAND_SCATTER] = cpu_scatter,
		[COMMAND_SORT] = cpu_sort,
		[COMMAND_COMPRESS] = cpu_compress,
		[COMMAND_SCAN] = cpu_scan,
		[COMMAND_SEARCH] = cpu_search,
		[COMMAND_NORMALIZE] = cpu_normalize,
		[COMMAND_NORMALIZE_GRAD] = cpu_normalize_grad,
		[COMMAND_ATTENTION] = cpu_attention,
		[COMMAND_BATCH_NORM_GRAD] = cpu_batch_norm_grad,
	},
};

int cpu_thread_count(void)
{
	return team_threads_in_use(ANY_NODE);
}

void cpu_limit_threads(int64_t count)
{
	teams_limit(count);
}
