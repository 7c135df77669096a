/* SPDX-License-Identifier: MIT */
/* Memory that is freed all at once, and lists that grow in it. */
#ifndef LT_ONNX_ARENA_H
#define LT_ONNX_ARENA_H

#include "onnx/base.h"

struct arena {
	struct chunk *chunks;
	char *next;
	size_t room;
};

/* Returns zeroed room for `count` items, or NULL with an error. */
void *arena_allocate(struct arena *arena, size_t count, size_t size);
void arena_free(struct arena *arena);

#define NEW(arena, type, count) ((type *)arena_allocate(arena, count, sizeof(type)))

struct list {
	void *items;
	size_t count, room;
};

/* Adds `count` items of `size` bytes, and returns the first of them. The list may move. */
void *list_extend(struct arena *arena, struct list *list, size_t count, size_t size);

/* Adds an item to a list of pointers. */
lt_status list_push(struct arena *arena, struct list *list, const void *pointer);

static inline void *list_at(const struct list *list, size_t position)
{
	return ((void **)list->items)[position];
}

#endif
