/* SPDX-License-Identifier: MIT */
/* For LD_PRELOAD: counts a program's heap allocations in the 8-byte file $ALLOCATIONS. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static _Atomic uint64_t before_start, *calls = &before_start;

__attribute__((constructor)) static void start(void)
{
	const char *path = getenv("ALLOCATIONS");

	if (path)
		calls = mmap(NULL, sizeof(*calls), PROT_READ | PROT_WRITE, MAP_SHARED,
			     open(path, O_RDWR), 0);
}

void *malloc(size_t size)
{
	++*calls;
	return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	++*calls;
	return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	++*calls;
	return __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	++*calls;
	return __libc_memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	*memptr = aligned_alloc(alignment, size);
	return *memptr ? 0 : ENOMEM;
}
