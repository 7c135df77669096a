/* SPDX-License-Identifier: MIT */
/*
 * Finding the positions that sort lines. A key and its position are packed into one word, with the
 * key on top. No two such words are equal, so any sort of them is a stable sort of the keys.
 */
#include <string.h>

#include "core/error.h"
#include "cpu/runtime/team.h"
#include "cpu/sort/chunks.h"
#include "cpu/sort/lines.h"
#include "cpu/sort/quicksort.h"

/* A line is searched for its top k if it is this many times as long as the list of candidates. */
#define MIN_SEARCH_RATIO 8
#define MIN_CANDIDATES 32

/* Returns the packing that keeps the most bits of these keys, beside positions up to `last`. */
static struct packing packing_for(struct key_range range, int64_t last)
{
	uint64_t spread = (uint64_t)range.highest - range.lowest;

	return (struct packing){ range.lowest, (int64_t)(UINT64_MAX >> __builtin_clzll(last)),
				 __builtin_clzll(spread | 1) };
}

static bool drops_bits(const struct packing *packing)
{
	return packing->mask >> packing->shift;
}

/* Returns a range that holds the keys. Those of 32 bits are not worth measuring. */
static struct key_range bounds_of(const struct keyed *keyed, int64_t first, int64_t count)
{
	if (keyed->size == 4)
		return (struct key_range){ INT32_MIN, INT32_MAX };
	return order_kernels()->range(keyed, &(struct selection){ NULL, first, count });
}

/*
 * After a partial sort, this moves the other words that tie with the last wanted one next to it.
 * Returns the number of words that are then in the running.
 */
static int64_t gather_ties(int64_t *words, int64_t count, int64_t wanted,
			   const struct packing *packing)
{
	const int64_t limit = words[wanted - 1] | packing->mask;

	for (int64_t i = wanted; drops_bits(packing) && i < count; i++) {
		int64_t word = words[i];

		if (word <= limit) {
			words[i] = words[wanted];
			words[wanted++] = word;
		}
	}
	return wanted;
}

static void sort_listed(const struct keyed *keyed, int64_t *positions, int64_t count,
			int64_t wanted, int64_t last);

/*
 * Turns sorted words into positions. Where neighbours tie in the bits that were packed, it sorts
 * them again: their keys have a narrower range, so more of their bits fit.
 */
static void unpack(const struct keyed *keyed, int64_t *words, int64_t count, int64_t wanted,
		   const struct packing *packing)
{
	const int64_t mask = packing->mask;

	if (!drops_bits(packing)) {
		for (int64_t i = 0; i < count; i++)
			words[i] &= mask;
		return;
	}
	for (int64_t start = 0, end; start < count; start = end) {
		int64_t limit = words[start] | mask;

		words[start] &= mask;
		for (end = start + 1; end < count && unlikely(words[end] <= limit); end++)
			words[end] &= mask;
		if (unlikely(end - start > 1))
			sort_listed(keyed, words + start, end - start, min64(end, wanted) - start,
				    mask);
	}
}

static bool ascends(const int64_t *words, int64_t count)
{
	for (int64_t i = 1; i < count; i++)
		if (words[i] < words[i - 1])
			return false;
	return true;
}

/* Puts the `wanted` first of the listed positions in order. None of them is above `last`. */
static void sort_listed(const struct keyed *keyed, int64_t *positions, int64_t count,
			int64_t wanted, int64_t last)
{
	const struct selection listed = { positions, 0, count };
	struct packing packing = packing_for(order_kernels()->range(keyed, &listed), last);

	order_kernels()->pack(positions, keyed, &listed, &packing);
	if (!ascends(positions, count))
		quicksort(positions, sizeof(*positions), 1, count, wanted);
	unpack(keyed, positions, gather_ties(positions, count, wanted, &packing), wanted, &packing);
}

struct sorting {
	const struct lines *lines;
	/*
	 * This has `room` words for each of its users. It is NULL if the output can hold the words.
	 */
	int64_t *scratch, room;
	int64_t parts; /* how many tasks search each line */
};

/* Positions count from the batch's first element until they are written out. */
static void sort_batch(void *context, int64_t task, int worker)
{
	const struct sorting *job = context;
	const int64_t length = job->lines->length, wanted = job->lines->wanted;
	const int64_t step = lines_per_batch(job->lines);
	struct lines lines = some_lines(job->lines, task * step, step, sizeof(int64_t));
	int64_t count = lines.count * length, *out = (int64_t *)lines.out;
	int64_t *words = job->scratch ? job->scratch + worker * job->room : out;
	struct packing packing = packing_for(bounds_of(&lines.keyed, 0, count), count);

	order_kernels()->pack(words, &lines.keyed, &(struct selection){ NULL, 0, count }, &packing);
	quicksort(words, sizeof(*words), lines.count, length, wanted);
	for (int64_t first = 0; first < count; first += length, words += length, out += wanted) {
		if (drops_bits(&packing))
			unpack(&lines.keyed, words, gather_ties(words, length, wanted, &packing),
			       wanted, &packing);
		for (int64_t i = 0; i < wanted; i++)
			out[i] = (words[i] & packing.mask) - first;
	}
}

struct long_line {
	struct lines line;
	int64_t *words;
	struct chunks chunks;
	struct packing packing;
	union {
		struct key_range ranges[MAX_CHUNKS];
		int64_t starts[MAX_CHUNKS + 1]; /* where the chunks of sorted words begin */
	};
};

static void measure_chunk(void *context, int64_t chunk, int worker)
{
	struct long_line *job = context;

	job->ranges[chunk] = bounds_of(&job->line.keyed, chunk_start(&job->chunks, chunk),
				       chunk_length(&job->chunks, chunk));
}

static void pack_chunk(void *context, int64_t chunk, int worker)
{
	const struct long_line *job = context;
	struct selection part = { NULL, chunk_start(&job->chunks, chunk),
				  chunk_length(&job->chunks, chunk) };

	order_kernels()->pack(job->words + part.first, &job->line.keyed, &part, &job->packing);
}

static void unpack_chunk(void *context, int64_t chunk, int worker)
{
	const struct long_line *job = context;
	int64_t first = job->starts[chunk];

	unpack(&job->line.keyed, job->words + first, job->starts[chunk + 1] - first,
	       job->line.wanted - first, &job->packing);
}

/* Cuts the first `count` sorted words into chunks, and keeps words that tie in one chunk. */
static void cut_between_ties(struct long_line *job, int64_t count)
{
	const int64_t *words = job->words, mask = job->packing.mask;
	int64_t at = 0;

	job->chunks = cut_chunks(count);
	job->starts[0] = 0;
	for (int64_t chunk = 1; chunk <= job->chunks.count; chunk++) {
		at = max64(at, chunk_start(&job->chunks, chunk));
		while (drops_bits(&job->packing) && at < count &&
		       words[at] <= (words[at - 1] | mask))
			at++;
		job->starts[chunk] = at;
	}
}

static void sort_long_line(const struct sorting *sorting, int64_t number)
{
	const int64_t length = sorting->lines->length, wanted = sorting->lines->wanted;
	const int node = sorting->lines->device->node;
	struct key_range range = { INT64_MAX, INT64_MIN };
	struct long_line job;

	job.line = some_lines(sorting->lines, number, 1, sizeof(int64_t));
	job.words = sorting->scratch ?: (int64_t *)job.line.out;
	job.chunks = cut_chunks(length);
	team_run(node, job.chunks.count, measure_chunk, &job);
	for (int64_t chunk = 0; chunk < job.chunks.count; chunk++) {
		range.lowest = min64(range.lowest, job.ranges[chunk].lowest);
		range.highest = max64(range.highest, job.ranges[chunk].highest);
	}
	job.packing = packing_for(range, length);
	team_run(node, job.chunks.count, pack_chunk, &job);
	parallel_quicksort(node, job.words, sizeof(int64_t), length, wanted);
	cut_between_ties(&job, gather_ties(job.words, length, wanted, &job.packing));
	team_run(node, job.chunks.count, unpack_chunk, &job);
	if (sorting->scratch)
		memcpy(job.line.out, job.words, wanted * sizeof(int64_t));
}

/*
 * Leaves the wanted positions from `next` to `end` at the front of `candidates`. Whenever that list
 * is full, it is cut down to the wanted ones, and only a key below the last of them can join later.
 */
static void search(const struct lines *line, int64_t *candidates, int64_t room, int64_t next,
		   int64_t end)
{
	const struct selection last = { candidates + line->wanted - 1, 0, 1 };
	int64_t count = room;

	for (int64_t i = 0; i < room; i++)
		candidates[i] = next++;
	while (count > line->wanted) {
		sort_listed(&line->keyed, candidates, count, line->wanted, line->length);
		count = line->wanted + order_kernels()->find_below(
					       candidates + line->wanted, room - line->wanted,
					       &line->keyed, &next, end,
					       order_kernels()->range(&line->keyed, &last).lowest);
	}
}

static void search_batch(void *context, int64_t task, int worker)
{
	const struct sorting *job = context;
	const struct lines *lines = job->lines;
	int64_t step = lines_per_batch(lines), *candidates = job->scratch + worker * job->room;

	for (int64_t number = task * step; number < min64((task + 1) * step, lines->count);
	     number++) {
		struct lines line = some_lines(lines, number, 1, sizeof(int64_t));

		search(&line, candidates, job->room, 0, line.length);
		memcpy(line.out, candidates, line.wanted * sizeof(int64_t));
	}
}

static void search_part(void *context, int64_t part, int worker)
{
	const struct sorting *job = context;
	int64_t length = job->lines->length, step = length / job->parts;

	search(job->lines, job->scratch + part * job->room, job->room, part * step,
	       part + 1 < job->parts ? (part + 1) * step : length);
}

/* Each thread finds the best of a part of the line, and the best of those are the line's. */
static void search_long_line(const struct sorting *sorting, int64_t number)
{
	struct lines line = some_lines(sorting->lines, number, 1, sizeof(int64_t));
	struct sorting job = *sorting;
	size_t bytes = line.wanted * sizeof(int64_t);

	job.lines = &line;
	team_run(line.device->node, job.parts, search_part, &job);
	for (int64_t part = 1; part < job.parts; part++)
		memmove(job.scratch + part * line.wanted, job.scratch + part * job.room, bytes);
	sort_listed(&line.keyed, job.scratch, job.parts * line.wanted, line.wanted, line.length);
	memcpy(line.out, job.scratch, bytes);
}

lt_status sort_positions(const struct lines *lines)
{
	const struct device *device = lines->device;
	const int64_t candidates = max64(2 * lines->wanted, MIN_CANDIDATES);
	const int64_t batches = ceil_div(lines->count, lines_per_batch(lines));
	const int64_t most_parts = lines->length / MIN_SEARCH_RATIO / candidates;
	const bool searches = most_parts > 0, is_shared = shares_lines(lines);
	struct sorting job = { lines, .parts = min64(most_parts, team_size(device->node)) };
	int64_t users = batches > 1 ? team_size(device->node) : 1;
	size_t bytes;

	job.room = searches ? candidates : lines_per_batch(lines) * lines->length;
	if (is_shared)
		users = searches ? job.parts : 1;
	bytes = saturating_multiply(users * job.room, sizeof(int64_t));
	if (lines->wanted < lines->length && !(job.scratch = pool_allocate(device->pool, bytes)))
		return failed();
	if (!is_shared)
		team_run(device->node, batches, searches ? search_batch : sort_batch, &job);
	for (int64_t number = 0; is_shared && number < lines->count; number++)
		(searches ? search_long_line : sort_long_line)(&job, number);
	if (job.scratch)
		pool_free(device->pool, job.scratch, bytes);
	return LT_OK;
}
