/* SPDX-License-Identifier: MIT */
/* Sorting the elements themselves. They become keys in the output, and then elements again. */
#include <string.h>

#include "cpu/runtime/team.h"
#include "cpu/sort/chunks.h"
#include "cpu/sort/lines.h"
#include "cpu/sort/quicksort.h"

#define SIZED_INLINE static inline __attribute__((always_inline))

/* Returns true if the magnitude of element i is from `lowest` to `highest`. */
SIZED_INLINE bool is_among(const char *elements, int64_t i, int64_t magnitude,
			   struct key_range range, int size)
{
	int64_t bits = size == 4 ? ((const int32_t *)elements)[i] : ((const int64_t *)elements)[i];

	return (uint64_t)((bits & magnitude) - range.lowest) <=
	       (uint64_t)(range.highest - range.lowest);
}

/*
 * Elements with these magnitudes share a key, and so lie side by side in the sorted line. This
 * copies the originals over them, in their order.
 */
SIZED_INLINE void restore_run(const struct lines *line, struct key_range range, int size)
{
	const char *in = line->keyed.elements;
	const int64_t magnitude = line->keyed.magnitude, length = line->length;
	char *out = line->out;
	int64_t at = 0, end;

	while (at < length && !is_among(out, at, magnitude, range, size))
		at++;
	for (end = at; end < length && is_among(out, end, magnitude, range, size);)
		end++;
	for (int64_t i = 0; at < end && i < length; i++) {
		memcpy(out + at * size, in + i * size, size);
		at += is_among(in, i, magnitude, range, size);
	}
}

/* A key keeps neither the sign of a zero nor the bits of a NaN. */
static void restore_zeros_and_nans(const struct lines *lines)
{
	const struct keyed *keyed = &lines->keyed;
	const struct key_range ranges[] = { { 0, 0 }, { keyed->infinity + 1, keyed->magnitude } };

	for (int64_t number = 0; number < lines->count; number++) {
		struct lines line = some_lines(lines, number, 1, keyed->size);

		for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
			if (keyed->size == 4)
				restore_run(&line, ranges[i], 4);
			else
				restore_run(&line, ranges[i], 8);
		}
	}
}

static void sort_batch(void *context, int64_t task, int worker)
{
	const struct lines *all = context;
	int size = all->keyed.size;
	struct lines lines =
		some_lines(all, task * lines_per_batch(all), lines_per_batch(all), size);
	int64_t count = lines.count * lines.length;
	bool is_exact = order_kernels()->encode(lines.out, &lines.keyed, 0, count);

	quicksort(lines.out, size, lines.count, lines.length, lines.length);
	order_kernels()->decode(lines.out, &lines.keyed, count);
	if (!is_exact)
		restore_zeros_and_nans(&lines);
}

struct long_line {
	struct lines line;
	struct chunks chunks;
	atomic_bool is_inexact;
};

static void encode_chunk(void *context, int64_t chunk, int worker)
{
	struct long_line *job = context;
	const struct keyed *keyed = &job->line.keyed;
	int64_t first = chunk_start(&job->chunks, chunk);

	if (!order_kernels()->encode(job->line.out + first * keyed->size, keyed, first,
				     chunk_length(&job->chunks, chunk)))
		job->is_inexact = true;
}

static void decode_chunk(void *context, int64_t chunk, int worker)
{
	const struct long_line *job = context;
	const struct keyed *keyed = &job->line.keyed;

	order_kernels()->decode(job->line.out + chunk_start(&job->chunks, chunk) * keyed->size,
				keyed, chunk_length(&job->chunks, chunk));
}

void sort_elements(const struct lines *lines)
{
	const int node = lines->device->node, size = lines->keyed.size;

	if (!shares_lines(lines)) {
		team_run(node, ceil_div(lines->count, lines_per_batch(lines)), sort_batch,
			 (void *)lines);
		return;
	}
	for (int64_t number = 0; number < lines->count; number++) {
		struct long_line job = { some_lines(lines, number, 1, size),
					 cut_chunks(lines->length) };

		team_run(node, job.chunks.count, encode_chunk, &job);
		parallel_quicksort(node, job.line.out, size, lines->length, lines->length);
		team_run(node, job.chunks.count, decode_chunk, &job);
		if (job.is_inexact)
			restore_zeros_and_nans(&job.line);
	}
}
