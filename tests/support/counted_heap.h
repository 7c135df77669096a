/* SPDX-License-Identifier: MIT */
/* Replaces the C library's allocation functions with ones that add to *heap_calls. */
#ifndef LT_TESTS_COUNTED_HEAP_H
#define LT_TESTS_COUNTED_HEAP_H

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

static _Atomic uint64_t own_count, *heap_calls = &own_count;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
void __sanitizer_malloc_hook(const volatile void *block, size_t size);
void __sanitizer_malloc_hook(const volatile void *block, size_t size)
{
	++*heap_calls;
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
	++*heap_calls;
	return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	++*heap_calls;
	return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	++*heap_calls;
	return __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	++*heap_calls;
	return __libc_memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	*memptr = aligned_alloc(alignment, size);
	return *memptr ? 0 : ENOMEM;
}
#endif

#endif
