/* SPDX-License-Identifier: MIT */
/* Cutting one long line into chunks for the threads. */
#ifndef LT_BACKENDS_CPU_SORT_CHUNKS_H
#define LT_BACKENDS_CPU_SORT_CHUNKS_H

#include "core/util.h"

/* There are so few that a result for each chunk fits on the stack. */
#define MAX_CHUNKS 256

/* A chunk takes some microseconds to read, unless it is the last. */
#define MIN_CHUNK_LENGTH 16384

struct chunks {
	int64_t count, length, total;
};

static inline struct chunks cut_chunks(int64_t total)
{
	int64_t length = round_up(max64(ceil_div(total, MAX_CHUNKS), MIN_CHUNK_LENGTH), CACHE_LINE);

	return (struct chunks){ ceil_div(total, length), length, total };
}

static inline int64_t chunk_start(const struct chunks *chunks, int64_t chunk)
{
	return min64(chunk * chunks->length, chunks->total);
}

static inline int64_t chunk_length(const struct chunks *chunks, int64_t chunk)
{
	return chunk_start(chunks, chunk + 1) - chunk_start(chunks, chunk);
}

#endif
