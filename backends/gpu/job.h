/* SPDX-License-Identifier: MIT */
/* One call's work on a GPU: the GPU's lock, scratch space, and tensors' memory. */
#ifndef LT_BACKENDS_GPU_JOB_H
#define LT_BACKENDS_GPU_JOB_H

#include "gpu/allocator.h"

/* A back end calls this after it has filled in the fields of `gpu` above `lock`. */
void gpu_set_up(struct gpu *gpu);

/*
 * Returns true in a child that was forked after a GPU was opened. A GPU's driver does not survive
 * fork(), and its locks may not either.
 */
bool gpu_is_inherited(void);

/*
 * Returns true if the calling thread must not use any GPU: either the GPUs are inherited, or the
 * process is exiting and has given up waiting for this thread's stream.
 */
bool gpu_is_off_limits(void);
lt_status gpu_check_usable(const char *op, const struct device *device);

lt_status job_start(struct job *job, const struct device *device, const char *op);
lt_status job_end(struct job *job, lt_status status);

/* Gives `view` dense memory that lasts until the job ends. Its dtype and shape must be set. */
lt_status job_scratch(struct job *job, struct view *view, const int *order);
lt_status job_scratch_bytes(struct job *job, size_t bytes, uint64_t *address);

/* This storage has base 0, so a view of it has its device address as its offset. */
extern struct storage address_space;

static inline uint64_t view_address(const struct view *view)
{
	return (uintptr_t)view->storage->base + view->offset;
}

/* These go in a back end's `struct device_memory`. */
lt_status gpu_allocate(struct storage *storage, size_t bytes);
void gpu_free(struct storage *storage);
lt_status gpu_check_range(const char *op, const struct device *device, const void *data,
			  size_t bytes);
lt_status gpu_manage_cache(const char *op, const struct device *device, enum cache_request request,
			   lt_memory_stats *stats);

#endif
