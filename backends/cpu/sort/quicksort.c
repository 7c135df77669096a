/* SPDX-License-Identifier: MIT */
/* A quicksort that partitions on whole vectors, and finishes with sorting networks. */
#include "cpu/sort/quicksort.h"

#include <string.h>

#include "core/util.h"
#include "cpu/map/tile.h"
#include "cpu/runtime/team.h"
#include "cpu/ukernels/sort/words.h"

/* A span this long takes its pivot from a sorted sample, and a shorter one from nine words. */
#define MIN_SAMPLED_LENGTH 4096
#define SAMPLES 32

/*
 * A split is lopsided if one side gets less than a sixteenth. After this many, the pivots halve the
 * range of values instead, which no input can make slow.
 */
#define MAX_LOPSIDED_SPLITS 8

/* A span is sorted by counting if it has at most so many values, each this often on average. */
#define MAX_COUNTED_VALUES 1024
#define MIN_COUNTED_REPEATS 16

#define SPANS_PER_THREAD 8
#define MAX_SPANS 128

/* Words that remain to be sorted. All lie from `lowest` to `highest`. */
struct span {
	char *words;
	int64_t count, wanted, lowest, highest;
	int lopsided_splits;
};

static int64_t word_at(const char *words, int64_t i, int size)
{
	return size == 4 ? ((const int32_t *)words)[i] : ((const int64_t *)words)[i];
}

static int64_t median(int64_t a, int64_t b, int64_t c)
{
	return max64(min64(a, b), min64(max64(a, b), c));
}

static int64_t median_of_nine(const struct span *span, int size)
{
	int64_t step = span->count / 9, medians[3];

	for (int i = 0; i < 3; i++)
		medians[i] = median(word_at(span->words, i * step, size),
				    word_at(span->words, (i + 3) * step, size),
				    word_at(span->words, (i + 6) * step, size));
	return median(medians[0], medians[1], medians[2]);
}

/* If few words are wanted, a low pivot discards most of the others at once. */
static int64_t sampled_pivot(const struct span *span, int size)
{
	int64_t step = (span->count / SAMPLES - 1) | 1, samples[SAMPLES];

	for (int i = 0; i < SAMPLES; i++)
		samples[i] = word_at(span->words, step / 2 + i * step, size);
	words_kernels()->wide.sort_short((char *)samples, 1, SAMPLES);
	return samples[min64(span->wanted / step + 3, SAMPLES / 2)];
}

/* The pivot is below the span's highest value, so both sides get a narrower range of values. */
static int64_t choose_pivot(const struct span *span, int size)
{
	if (span->lopsided_splits >= MAX_LOPSIDED_SPLITS)
		return span->lowest + (int64_t)(((uint64_t)span->highest - span->lowest) / 2);
	return min64(span->count < MIN_SAMPLED_LENGTH ? median_of_nine(span, size) :
							sampled_pivot(span, size),
		     span->highest - 1);
}

static bool is_sorted(const struct span *span)
{
	return span->wanted <= 0 || span->count < 2 || span->lowest == span->highest;
}

/* Leaves the span's small words in it, and returns a span of the large ones. */
static struct span split(const struct word_kernel *kernel, struct span *span)
{
	int64_t pivot = choose_pivot(span, kernel->size);
	int64_t count = kernel->partition(span->words, span->count, pivot);
	struct span upper = { span->words + count * kernel->size, span->count - count,
			      span->wanted - count, pivot + 1, span->highest };

	span->lopsided_splits += min64(count, upper.count) < span->count / 16;
	upper.lopsided_splits = span->lopsided_splits;
	span->count = count;
	span->highest = pivot;
	return upper;
}

static bool has_few_values(const struct span *span)
{
	uint64_t spread = (uint64_t)span->highest - span->lowest;

	return spread < MAX_COUNTED_VALUES && span->count <= UINT32_MAX &&
	       (uint64_t)span->count > spread * MIN_COUNTED_REPEATS;
}

static __attribute__((noinline)) void sort_by_counting(const struct span *span, int size)
{
	const int64_t lowest = span->lowest, values = span->highest - lowest + 1;
	uint32_t counts[MAX_COUNTED_VALUES];
	char *words = span->words;

	memset(counts, 0, values * sizeof(*counts));
#pragma GCC unroll 4
	for (int64_t i = 0; i < span->count; i++)
		counts[word_at(words, i, size) - lowest]++;
	for (int64_t i = 0; i < values; words += (size_t)counts[i++] * size) {
		/* The low bytes come first, so this serves as a word of either size. */
		int64_t word = lowest + i;

		copy_kernels()->fill(words, (const char *)&word, counts[i], size);
	}
}

/* Only the shorter side is sorted by a call, so calls nest less than 64 deep. */
static void sort_span(const struct word_kernel *kernel, struct span span)
{
	while (!is_sorted(&span) && span.count > kernel->network_length) {
		struct span upper;

		if (has_few_values(&span)) {
			sort_by_counting(&span, kernel->size);
			return;
		}
		upper = split(kernel, &span);
		if (upper.count < span.count) {
			sort_span(kernel, upper);
		} else {
			sort_span(kernel, span);
			span = upper;
		}
	}
	if (!is_sorted(&span))
		kernel->sort_short(span.words, 1, span.count);
}

static const struct word_kernel *kernel_for(int size)
{
	return size == 4 ? &words_kernels()->narrow : &words_kernels()->wide;
}

static struct span whole_line(char *words, int size, int64_t length, int64_t wanted)
{
	int64_t highest = size == 4 ? INT32_MAX : INT64_MAX;

	return (struct span){ words, length, wanted, -highest - 1, highest };
}

void quicksort(void *words, int size, int64_t lines, int64_t length, int64_t wanted)
{
	const struct word_kernel *kernel = kernel_for(size);

	if (length <= kernel->network_length) {
		kernel->sort_short(words, lines, length);
		return;
	}
	for (int64_t line = 0; line < lines; line++)
		sort_span(kernel,
			  whole_line((char *)words + line * length * size, size, length, wanted));
}

struct spans {
	const struct word_kernel *kernel;
	int count;
	struct span all[MAX_SPANS];
};

static bool is_long(const struct span *span)
{
	return !is_sorted(span) && span->count >= MIN_SAMPLED_LENGTH && !has_few_values(span);
}

static void split_task(void *context, int64_t task, int worker)
{
	struct spans *spans = context;
	struct span *span = &spans->all[task];

	span[spans->count] = is_long(span) ? split(spans->kernel, span) : (struct span){ 0 };
}

static void sort_task(void *context, int64_t task, int worker)
{
	const struct spans *spans = context;

	sort_span(spans->kernel, spans->all[task]);
}

/* Drops the spans that are done. Returns true if another is long enough to split. */
static bool keep_unsorted(struct spans *spans, int count)
{
	bool any_is_long = false;

	spans->count = 0;
	for (int i = 0; i < count; i++) {
		any_is_long |= is_long(&spans->all[i]);
		if (!is_sorted(&spans->all[i]))
			spans->all[spans->count++] = spans->all[i];
	}
	return any_is_long;
}

/* Each round splits all the spans side by side, until there are enough to keep the threads busy. */
void parallel_quicksort(int node, void *words, int size, int64_t length, int64_t wanted)
{
	int64_t enough = min64((int64_t)SPANS_PER_THREAD * team_size(node), MAX_SPANS / 2);
	struct spans spans;

	spans.kernel = kernel_for(size);
	spans.all[0] = whole_line(words, size, length, wanted);
	for (int count = 1; keep_unsorted(&spans, count) && spans.count < enough;
	     count = 2 * spans.count)
		team_run(node, spans.count, split_task, &spans);
	team_run(node, spans.count, sort_task, &spans);
}
