/* SPDX-License-Identifier: MIT */
/* A sequence is a series of commands that a GPU records once, and then runs as one submission. */
#include <stdlib.h>

#include "core/error.h"
#include "gpu/job.h"

/*
 * Gather and scatter wait for the GPU, and a transfer uses host memory, so they cannot be recorded.
 */
static bool can_record(const struct command *command)
{
	return command->kind != COMMAND_GATHER && command->kind != COMMAND_SCATTER &&
	       command->kind != COMMAND_TRANSFER;
}

static void forget(const struct device *device, void *opaque)
{
	struct sequence *sequence = opaque;
	struct job job;

	if (!gpu_is_off_limits() && !job_start(&job, device, "graph_free")) {
		if (sequence->recording)
			job.gpu->driver->forget(job.gpu, sequence->recording);
		job.scratch = sequence->scratch;
		job_end(&job, LT_OK);
	}
	free(sequence);
}

static lt_status record(const char *op, const struct device *device,
			lt_status (*issue)(void *context), void *context, void **made)
{
	struct sequence *sequence = calloc(1, sizeof(*sequence));
	struct gpu *gpu = device->gpu;
	lt_status status;
	struct job job;

	if (!sequence)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	status = job_start(&job, device, op);
	if (!status) {
		gpu->sequence = sequence;
		status = gpu->driver->record(&job, issue, context, &sequence->recording);
		gpu->sequence = NULL;
		job_end(&job, status);
	}
	if (status)
		forget(device, sequence);
	else
		*made = sequence;
	return status;
}

static lt_status play(const char *op, const struct device *device, void *sequence)
{
	struct job job;

	TRY(job_start(&job, device, op));
	return job_end(&job, job.gpu->driver->play(&job, ((struct sequence *)sequence)->recording));
}

const struct sequencer gpu_sequencer = { can_record, record, play, forget };
