/* SPDX-License-Identifier: MIT */
/* A pool of pinned memory, for the binary part of requests. One thread at a time may use it. */
#ifndef SERVER_BLOCKS_H
#define SERVER_BLOCKS_H

#include "base.h"

struct block {
	char *data;
	size_t size;
	lt_buffer *buffer; /* NULL for ordinary memory */
};

struct block_counts {
	size_t pinned_bytes; /* in use, and kept for the next request */
	uint64_t unpinned;   /* the blocks that had to be ordinary memory */
};

/* Returns ordinary memory if no more can be pinned, and a block without data if there is none. */
struct block block_take(size_t bytes);
void block_give_back(struct block *block);

/* Unpins the blocks that are not in use. */
void blocks_trim(void);
struct block_counts blocks_count(void);

#endif
