/* SPDX-License-Identifier: MIT */
/* The caching allocator for a GPU's memory. Its callers hold the GPU's lock. */
#ifndef LT_BACKENDS_GPU_ALLOCATOR_H
#define LT_BACKENDS_GPU_ALLOCATOR_H

#include "gpu/gpu.h"

void allocator_set_up(struct allocator *allocator, size_t memory_bytes);

/*
 * Queued work may still be using the returned block. That is safe, because the new owner's work is
 * queued behind it.
 */
struct block *allocator_take(const struct job *job, size_t bytes);
void allocator_give(struct gpu *gpu, struct block *block);

/* Gives the oldest cached blocks back to the driver, until at most `bytes` are left. */
void allocator_shrink(struct gpu *gpu, size_t bytes);

#endif
