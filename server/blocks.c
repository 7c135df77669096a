/* SPDX-License-Identifier: MIT */
#include "blocks.h"

#include <sys/resource.h>

/* The sizes are the powers of two from a page up to the most that the pool pins. */
enum { SMALLEST = 12, LARGEST = 28 };

/* A free block holds its own entry in the list. */
struct free_block {
	struct free_block *next;
	lt_buffer *buffer;
};

static struct free_block *free_blocks[LARGEST + 1];
static struct block_counts counts;
static size_t free_bytes;

/* Half of the memlock limit is left for shared regions, and for a GPU's transfers. */
static size_t most_pinned(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_MEMLOCK, &limit) ? 0 :
						   MIN(limit.rlim_cur / 2, (size_t)1 << LARGEST);
}

static int order_of(size_t bytes)
{
	return bytes <= 1 << SMALLEST ? SMALLEST : 64 - __builtin_clzll(bytes - 1);
}

static lt_buffer *take_free(int order)
{
	struct free_block *first = free_blocks[order];

	if (!first)
		return NULL;
	free_blocks[order] = first->next;
	free_bytes -= (size_t)1 << order;
	return first->buffer;
}

static lt_buffer *pin(size_t bytes)
{
	size_t most = most_pinned();
	lt_buffer *buffer;

	if (counts.pinned_bytes - free_bytes + bytes > most)
		return NULL;
	if (counts.pinned_bytes + bytes > most)
		blocks_trim();
	buffer = lt_buffer_new(bytes, NULL);
	counts.pinned_bytes += buffer ? bytes : 0;
	return buffer;
}

struct block block_take(size_t bytes)
{
	int order = order_of(bytes);
	lt_buffer *buffer = order > LARGEST ? NULL : take_free(order) ?: pin((size_t)1 << order);
	size_t size = roundup(MAX(bytes, 1), 64);

	if (buffer)
		return (struct block){ lt_buffer_data(buffer), (size_t)1 << order, buffer };
	counts.unpinned++;
	return (struct block){ aligned_alloc(64, size), size };
}

void block_give_back(struct block *block)
{
	if (block->buffer) {
		struct free_block **list = &free_blocks[order_of(block->size)];
		struct free_block *entry = (struct free_block *)block->data;

		*entry = (struct free_block){ *list, block->buffer };
		*list = entry;
		free_bytes += block->size;
	} else {
		free(block->data);
	}
	*block = (struct block){ 0 };
}

void blocks_trim(void)
{
	counts.pinned_bytes -= free_bytes;
	for (int order = SMALLEST; order <= LARGEST; order++)
		while (free_blocks[order])
			lt_buffer_release(take_free(order));
}

struct block_counts blocks_count(void)
{
	return counts;
}
