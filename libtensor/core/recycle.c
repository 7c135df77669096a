/* SPDX-License-Identifier: MIT */
/* Each thread has a free list for each size, and sizes are rounded up to whole cache lines. */
#include "core/recycle.h"

#include <sanitizer/asan_interface.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/thread_exit.h"
#include "core/util.h"

#define MAX_SPARES 4096 /* A list can hold the whole tape of a large network. */
#define MAX_KEPT 64

struct spare {
	struct spare *next;
};

static _Thread_local struct {
	struct spare_list {
		struct spare *first;
		int count;
		/*
		 * A thread that shares its spares keeps this many: as many as it has had to
		 * allocate.
		 */
		int kept;
	} lists[MAX_RECYCLED_SIZE / CACHE_LINE + 1];
	struct exit_hook at_exit;
	bool shares;
} spares;

static struct spare *_Atomic shared[ARRAY_SIZE(spares.lists)];

static size_t lines_for(size_t size)
{
	return (size + CACHE_LINE - 1) / CACHE_LINE;
}

static void *take_spare(size_t lines)
{
	struct spare_list *list = &spares.lists[lines];
	struct spare *spare = list->first;

	if (spare) {
		list->first = spare->next;
		list->count--;
		ASAN_UNPOISON_MEMORY_REGION(spare, lines * CACHE_LINE);
	}
	return spare;
}

static void free_spares(void)
{
	for (size_t lines = 0; lines < ARRAY_SIZE(spares.lists); lines++)
		while (spares.lists[lines].first)
			free(take_spare(lines));
}

void recycled_share(void)
{
	spares.shares = true;
	for (size_t lines = 0; lines < ARRAY_SIZE(spares.lists); lines++) {
		struct spare_list *list = &spares.lists[lines];
		struct spare *first = list->first, *last = first;

		if (list->count <= list->kept)
			continue;
		while (--list->count > list->kept)
			last = last->next;
		list->first = last->next;
		last->next = shared[lines];
		while (!atomic_compare_exchange_weak(&shared[lines], &last->next, first))
			;
	}
}

/* This takes the whole shared list at once. Popping one object would risk the ABA problem. */
static void *take_shared(size_t lines)
{
	struct spare_list *list = &spares.lists[lines];

	/*
	 * A thread that shares never takes objects back, or the other threads would have to call
	 * malloc().
	 */
	if (spares.shares) {
		list->kept += list->kept < MAX_KEPT;
		return NULL;
	}
	if (!shared[lines] || (!spares.at_exit.run && !arm_exit_hook(&spares.at_exit, free_spares)))
		return NULL;
	list->first = atomic_exchange(&shared[lines], NULL);
	for (const struct spare *spare = list->first; spare; spare = spare->next)
		list->count++;
	return take_spare(lines);
}

void *recycled_allocate(size_t size)
{
	void *object = take_spare(lines_for(size));

	if (likely(object))
		return object;
	object = take_shared(lines_for(size)) ?: malloc(lines_for(size) * CACHE_LINE);
	return object ? object :
			fail_null(LT_ERR_MEMORY, NULL, "allocate %zu bytes: out of memory", size);
}

void recycled_free(void *object, size_t size)
{
	struct spare_list *list = &spares.lists[lines_for(size)];
	struct spare *spare = object;

	if (list->count >= MAX_SPARES ||
	    (!spares.at_exit.run && !arm_exit_hook(&spares.at_exit, free_spares))) {
		free(object);
		return;
	}
	spare->next = list->first;
	list->first = spare;
	list->count++;
	ASAN_POISON_MEMORY_REGION(spare + 1, lines_for(size) * CACHE_LINE - sizeof(*spare));
}
