/* SPDX-License-Identifier: MIT */
/* For LD_PRELOAD: counts a program's heap allocations in the 8-byte file $ALLOCATIONS. */
#include <fcntl.h>
#include <sys/mman.h>

#include "counted_heap.h"

__attribute__((constructor)) static void start(void)
{
	const char *path = getenv("ALLOCATIONS");

	if (path)
		heap_calls = mmap(NULL, sizeof(*heap_calls), PROT_READ | PROT_WRITE, MAP_SHARED,
				  open(path, O_RDWR), 0);
}
