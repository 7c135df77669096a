/* SPDX-License-Identifier: MIT */
/* Free lists for small objects, so that a thread reuses them without the heap or a lock. */
#ifndef LT_CORE_RECYCLE_H
#define LT_CORE_RECYCLE_H

#include <stddef.h>

#define MAX_RECYCLED_SIZE 1024

/* The memory is not zeroed. Any thread may free an object that another has allocated. */
void *recycled_allocate(size_t size);
void recycled_free(void *object, size_t size);

/*
 * Offers this thread's spare objects to all threads. A stream's thread calls it, because it frees
 * objects that other threads allocate.
 */
void recycled_share(void);

#endif
