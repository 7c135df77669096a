/* SPDX-License-Identifier: MIT */
/* Choosing the function that runs a command on a GPU. */
#include "core/error.h"
#include "gpu/commands/commands.h"

bool gpu_supports(const struct device *device, const struct command *command)
{
	const struct program *program = command->program;

	for (int i = 0; device->gpu->lacks_f64 && program && i < program->length; i++)
		if (program->code[i].dtype == LT_F64 && program->code[i].op != OP_LOAD)
			return false;
	return !command->epilogue && !is_shortcut(command);
}

static lt_status run_transfer(const struct device *device, const struct command *command)
{
	const struct device_memory *memory = device->backend->memory;
	const struct view *target = command->out[0];

	return (target->storage->device == device ? memory->upload : memory->download)(
		command->op, device, view_data(target), view_data(command->in[0]),
		view_bytes(target));
}

lt_status gpu_run(const struct device *device, const struct command *command)
{
	static gpu_command *const commands[COMMAND_KINDS] = {
		[COMMAND_MAP] = gpu_map,
		[COMMAND_REDUCE] = gpu_reduce,
		[COMMAND_MATMUL] = gpu_matmul,
		[COMMAND_CONV] = gpu_conv,
		[COMMAND_POOL] = gpu_pool,
		[COMMAND_GATHER] = gpu_gather,
		[COMMAND_SCATTER] = gpu_scatter,
		[COMMAND_SORT] = gpu_sort,
		[COMMAND_SCAN] = gpu_scan,
		[COMMAND_SEARCH] = gpu_search,
		[COMMAND_NORMALIZE] = gpu_normalize,
	};
	struct job job;

	if (command->kind == COMMAND_TRANSFER)
		return run_transfer(device, command);
	TRY(job_start(&job, device, command->op));
	return job_end(&job, commands[command->kind](&job, command));
}
