/* SPDX-License-Identifier: MIT */
/* The compress command. Counting each chunk's true elements tells where its results go. */
#include "cpu/ukernels/sort/compress.h"

#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/sort/chunks.h"
#include "cpu/ukernels/reduce/fold.h"

struct compressing {
	const struct command *command;
	struct chunks chunks;
	int64_t starts[MAX_CHUNKS + 1]; /* the place of each chunk's first result */
};

static void count_chunk(void *context, int64_t chunk, int worker)
{
	struct compressing *job = context;
	const char *mask = view_data(job->command->in[0]) + chunk_start(&job->chunks, chunk);
	int64_t length = chunk_length(&job->chunks, chunk);

	fold_kernels()->widening_sum[LT_BOOL](
		(char *)&job->starts[chunk + 1],
		&(struct fold_block){ mask, mask + length, 1, length, 1 });
}

static void compress_chunk(void *context, int64_t chunk, int worker)
{
	const struct compressing *job = context;
	const struct command *command = job->command;
	int size = dtypes[command->out[0]->dtype].size;
	struct compression part = {
		.mask = view_data(command->in[0]),
		.first = chunk_start(&job->chunks, chunk),
		.end = chunk_start(&job->chunks, chunk + 1),
		.elements = command->input_count > 1 ? view_data(command->in[1]) : NULL,
		.out = view_data(command->out[0]) + job->starts[chunk] * size,
		.room = job->starts[chunk + 1] - job->starts[chunk],
	};

	if (part.room)
		compress_kernels()->compress(&part, size);
}

lt_status cpu_compress(const struct device *device, const struct command *command)
{
	struct compressing job;
	int64_t room = view_numel(command->out[0]);

	job.command = command;
	job.chunks = cut_chunks(view_numel(command->in[0]));
	job.starts[0] = 0;
	team_run(device->node, job.chunks.count, count_chunk, &job);
	for (int64_t chunk = 0; chunk < job.chunks.count; chunk++)
		job.starts[chunk + 1] = min64(job.starts[chunk] + job.starts[chunk + 1], room);
	team_run(device->node, job.chunks.count, compress_chunk, &job);
	return LT_OK;
}
