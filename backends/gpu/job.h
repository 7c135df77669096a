/* SPDX-License-Identifier: MIT */
/* One call's work on a GPU: the GPU's lock, scratch space, and tensors' memory. */
#ifndef LT_BACKENDS_GPU_JOB_H
#define LT_BACKENDS_GPU_JOB_H

#include "gpu/allocator.h"

/* Once the back end has filled in the fields above `lock`. */
void gpu_set_up(struct gpu *gpu);

/* A GPU's driver does not survive fork(), and nor may its locks. */
bool gpu_is_inherited(void);

/* The calling thread can use no GPU if they are inherited, or if exit() has passed its stream. */
bool gpu_is_off_limits(void);
lt_status gpu_check_usable(const char *op, const struct device *device);

lt_status job_start(struct job *job, const struct device *device, const char *op);
lt_status job_end(struct job *job, lt_status status);

/* Gives `view`, which has its dtype and shape, dense memory until the job ends. */
lt_status job_scratch(struct job *job, struct view *view, const int *order);
lt_status job_scratch_bytes(struct job *job, size_t bytes, uint64_t *address);

/* The storage of a view whose offset is its address. */
extern struct storage address_space;

static inline uint64_t view_address(const struct view *view)
{
	return (uintptr_t)view->storage->base + view->offset;
}

/* These go in a back end's `struct device_memory`. */
lt_status gpu_allocate(struct storage *storage, size_t bytes);
void gpu_free(struct storage *storage);
lt_status gpu_manage_cache(const char *op, const struct device *device, enum cache_request request,
			   lt_memory_stats *stats);

#endif
