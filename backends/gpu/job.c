/* SPDX-License-Identifier: MIT */
/* One call's work on a GPU: the GPU's lock, scratch space, and tensors' memory. */
#include "gpu/job.h"

#include "core/error.h"
#include "device/exit.h"

struct storage address_space;

static bool is_inherited;

static void disown_in_child(void)
{
	is_inherited = true;
}

void gpu_set_up(struct gpu *gpu)
{
	gpu->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	allocator_set_up(&gpu->allocator, gpu->memory_bytes);
	pthread_atfork(NULL, NULL, disown_in_child);
}

bool gpu_is_inherited(void)
{
	return is_inherited;
}

static bool is_abandoned_by_exit(void)
{
	return thread_exit_status && thread_exit_status->is_abandoned;
}

bool gpu_is_off_limits(void)
{
	return is_inherited || is_abandoned_by_exit();
}

lt_status gpu_check_usable(const char *op, const struct device *device)
{
	if (is_inherited)
		return fail(LT_ERR_STATE, op,
			    "a forked child cannot use %s, because its parent had used a GPU "
			    "(fork before any GPU is used, or exec in the child)",
			    device->name);
	if (is_abandoned_by_exit())
		return fail(LT_ERR_STATE, op,
			    "this stream can no longer use %s, because it made no progress while "
			    "the process was exiting (synchronize it before the exit)",
			    device->name);
	return LT_OK;
}

lt_status job_start(struct job *job, const struct device *device, const char *op)
{
	TRY(gpu_check_usable(op, device));
	*job = (struct job){ device->gpu, op };
	pthread_mutex_lock(&job->gpu->lock);
	return LT_OK;
}

/* Scratch space is released at once, since its next user's work is queued behind this job's. */
lt_status job_end(struct job *job, lt_status status)
{
	struct sequence *sequence = job->gpu->sequence;

	while (job->scratch) {
		struct block *block = job->scratch;

		job->scratch = block->next_scratch;
		if (!sequence) {
			allocator_give(job->gpu, block);
			continue;
		}
		block->next_scratch = sequence->scratch;
		sequence->scratch = block;
	}
	if (thread_exit_status)
		thread_exit_status->gpu_jobs++;
	pthread_mutex_unlock(&job->gpu->lock);
	return status;
}

/* A sequence's commands run one after another, so they can reuse its scratch blocks. */
static struct block *take_scratch(struct job *job, size_t bytes)
{
	struct sequence *sequence = job->gpu->sequence;

	for (struct block **link = sequence ? &sequence->scratch : NULL; link && *link;
	     link = &(*link)->next_scratch) {
		struct block *block = *link;

		if (block->class.bytes >= bytes) {
			*link = block->next_scratch;
			return block;
		}
	}
	return allocator_take(job, bytes);
}

lt_status job_scratch_bytes(struct job *job, size_t bytes, uint64_t *address)
{
	struct block *block = take_scratch(job, bytes);

	if (!block)
		return failed();
	block->next_scratch = job->scratch;
	job->scratch = block;
	*address = block->address;
	return LT_OK;
}

lt_status job_scratch(struct job *job, struct view *view, const int *order)
{

	uint64_t address = 0;

	TRY(job_scratch_bytes(job, view_bytes(view), &address));
	view->storage = &address_space;
	view->offset = (int64_t)address;
	if (order)
		view_set_dense(view, order);
	else
		row_major_strides(&view->shape, view->strides);
	return LT_OK;
}

lt_status gpu_allocate(struct storage *storage, size_t bytes)
{
	struct block *block;
	struct job job;

	TRY(job_start(&job, storage->device, "allocate"));
	block = allocator_take(&job, bytes);
	if (!block)
		return job_end(&job, failed());
	storage->base = (char *)(uintptr_t)block->address;
	storage->owner = block;
	return job_end(&job, LT_OK);
}

void gpu_free(struct storage *storage)
{
	struct job job;

	if (gpu_is_off_limits() || job_start(&job, storage->device, "release"))
		return;
	allocator_give(job.gpu, storage->owner);
	job_end(&job, LT_OK);
}

lt_status gpu_check_range(const char *op, const struct device *device, const void *data,
			  size_t bytes)
{
	TRY(gpu_check_usable(op, device));
	if (bytes && !device->gpu->driver->holds(device, (uintptr_t)data, bytes))
		return fail(LT_ERR_DEVICE, op, "the %zu bytes at %p are not in the memory of %s",
			    bytes, data, device->name);
	return LT_OK;
}

lt_status gpu_manage_cache(const char *op, const struct device *device, enum cache_request request,
			   lt_memory_stats *stats)
{
	struct allocator *allocator = &device->gpu->allocator;
	struct job job;

	TRY(job_start(&job, device, op));
	if (request == CACHE_SET_LIMIT)
		allocator->stats.cache_limit_bytes = stats->cache_limit_bytes;
	allocator_shrink(job.gpu, request == CACHE_TRIM ? 0 : allocator->stats.cache_limit_bytes);
	*stats = allocator->stats;
	return job_end(&job, LT_OK);
}
