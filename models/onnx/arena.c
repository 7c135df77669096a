/* SPDX-License-Identifier: MIT */
#include "onnx/arena.h"

#include <stdlib.h>

#define CHUNK_BYTES 16384
#define ALIGNMENT sizeof(int64_t)

struct chunk {
	struct chunk *next;
	int64_t bytes[];
};

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
	struct chunk *chunk;
	size_t bytes, room;

	if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
		return fail_null(LT_ERR_MEMORY, "out of memory");
	bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
	if (bytes > arena->room) {
		room = bytes > CHUNK_BYTES / 4 ? bytes : CHUNK_BYTES;
		chunk = calloc(1, sizeof(*chunk) + room);
		if (!chunk)
			return fail_null(LT_ERR_MEMORY, "out of memory");
		chunk->next = arena->chunks;
		arena->chunks = chunk;
		if (room == bytes)
			return chunk->bytes;
		arena->next = (char *)chunk->bytes;
		arena->room = room;
	}
	arena->room -= bytes;
	arena->next += bytes;
	return arena->next - bytes;
}

void arena_free(struct arena *arena)
{
	for (struct chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
		next = chunk->next;
		free(chunk);
	}
	*arena = (struct arena){ 0 };
}

void *list_extend(struct arena *arena, struct list *list, size_t count, size_t size)
{
	if (!list->items || count > list->room - list->count) {
		size_t room = 2 * list->count + count;
		void *items = arena_allocate(arena, room, size);

		if (!items)
			return NULL;
		if (list->items)
			memcpy(items, list->items, list->count * size);
		list->items = items;
		list->room = room;
	}
	list->count += count;
	return (char *)list->items + (list->count - count) * size;
}

lt_status list_push(struct arena *arena, struct list *list, const void *pointer)
{
	const void **item = list_extend(arena, list, 1, sizeof(pointer));

	if (!item)
		return failed();
	*item = pointer;
	return LT_OK;
}
