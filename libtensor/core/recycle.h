/* SPDX-License-Identifier: MIT */
/* Small objects that a thread frees and soon needs again, without the heap or a lock. */
#ifndef LT_CORE_RECYCLE_H
#define LT_CORE_RECYCLE_H

#include <stddef.h>

#define MAX_RECYCLED_SIZE 1024

/* Not zeroed. Any thread may free what another allocated. */
void *recycled_allocate(size_t size);
void recycled_free(void *object, size_t size);

/* For a thread that frees what others allocate: offers them its spares. */
void recycled_share(void);

#endif
