/* SPDX-License-Identifier: MIT */
/* The body of words.c for one type of WORD. */
#define WIDTH LANES(VECTOR)

/* Each of `lanes` names a lane of `a`, or from WIDTH on, a lane of `b`. */
VECTOR_INLINE VECTOR TYPED(shuffle)(VECTOR a, VECTOR b, VECTOR lanes)
{
#ifdef __clang__
	WORD both[2 * WIDTH];
	VECTOR picked = { 0 };

	vstore(both, a);
	vstore(both + WIDTH, b);
#pragma GCC unroll 16
	for (int i = 0; i < WIDTH; i++)
		picked[i] = both[lanes[i]];
	return picked;
#else
	return __builtin_shuffle(a, b, lanes);
#endif
}

/*
 * A stage of the network orders word i with word i ^ `partner`, for every i. Word i is in lane
 * i / `count` of vector i % `count`, so that the most frequent stages need no shuffle.
 */
VECTOR_INLINE void TYPED(stage)(VECTOR *words, int count, int partner)
{
	const VECTOR lanes = LANE_NUMBERS(VECTOR), across = lanes ^ partner / count;
	const VECTOR own_side = lanes + ((across < lanes) & WIDTH);
	const VECTOR other_side = across + ((lanes < across) & WIDTH);

#pragma GCC unroll 16
	for (int v = 0; v < count; v++) {
		int w = v ^ partner % count;
		VECTOR low = words[v], high = TYPED(shuffle)(words[w], words[w], across);

		if (w < v)
			continue;
		TYPED(order)(&low, &high);
		words[w] = TYPED(shuffle)(high, low, other_side);
		words[v] = TYPED(shuffle)(low, high, own_side);
	}
}

/* Each round of interleaving rotates the bits of a word's place, until the words are row-major. */
VECTOR_INLINE void TYPED(transpose)(VECTOR *words, int count)
{
	const VECTOR lanes = LANE_NUMBERS(VECTOR), zipped = lanes / 2 + (lanes & 1) * WIDTH;
	VECTOR old[NETWORK_VECTORS];

#pragma GCC unroll 4
	for (int round = 0; round < __builtin_ctz(count); round++) {
#pragma GCC unroll 16
		for (int v = 0; v < count; v++)
			old[v] = words[v];
#pragma GCC unroll 16
		for (int v = 0; v < count; v++)
			words[v] = TYPED(shuffle)(old[v / 2], old[v / 2 + count / 2],
						  zipped + v % 2 * (WIDTH / 2));
	}
}

/* Batcher's bitonic sort of `count` vectors, which is a power of two. */
VECTOR_INLINE void TYPED(network)(VECTOR *words, int count)
{
#pragma GCC unroll 8
	for (int level = 1; level <= __builtin_ctz(count * WIDTH); level++) {
		TYPED(stage)(words, count, (1 << level) - 1);
#pragma GCC unroll 8
		for (int bit = level - 2; bit >= 0; bit--)
			TYPED(stage)(words, count, 1 << bit);
	}
	TYPED(transpose)(words, count);
}

/*
 * Sorts lines that need more than half of `count` vectors, and start `pitch` words apart. The
 * largest word pads them.
 */
VECTOR_INLINE void TYPED(sort_in)(int count, WORD *line, int64_t lines, int64_t length,
				  int64_t pitch)
{
	const VECTOR padding = vsplat(VECTOR, LARGEST);
	const int whole = (int)(length / WIDTH), rest = (int)(length % WIDTH);

	for (; lines; lines--, line += pitch) {
		VECTOR words[NETWORK_VECTORS];
		VECTOR last = pick(LANE_NUMBERS(VECTOR) < rest,
				   vload_part(VECTOR, line + whole * WIDTH, rest), padding);

#pragma GCC unroll 16
		for (int v = 0; v < count; v++)
			words[v] = v < count / 2 || v < whole ? vload(VECTOR, line + v * WIDTH) :
				   v == whole		      ? last :
								padding;
		TYPED(network)(words, count);
#pragma GCC unroll 16
		for (int v = 0; v < count; v++) {
			if (v < count / 2 || v < whole)
				vstore(line + v * WIDTH, words[v]);
			else if (v == whole)
				last = words[v];
		}
		if (rest)
			vstore_part(line + whole * WIDTH, last, rest);
	}
}

static void TYPED(sort_spaced)(WORD *words, int64_t lines, int64_t length, int64_t pitch)
{
	if (length > 8 * WIDTH)
		TYPED(sort_in)(16, words, lines, length, pitch);
	else if (length > 4 * WIDTH)
		TYPED(sort_in)(8, words, lines, length, pitch);
	else if (length > 2 * WIDTH)
		TYPED(sort_in)(4, words, lines, length, pitch);
	else if (length > WIDTH)
		TYPED(sort_in)(2, words, lines, length, pitch);
	else if (length > 1)
		TYPED(sort_in)(1, words, lines, length, pitch);
}

/*
 * A load waits for an earlier store whose vector overlaps it, even in lanes that are masked out. So
 * neighbouring lines are sorted in different rounds.
 */
static void TYPED(sort_short)(char *words, int64_t lines, int64_t length)
{
	const int64_t rounds = lines == 1 || length % WIDTH == 0 ? 1 : WIDTH / length + 2;

	for (int64_t first = 0; first < min64(rounds, lines); first++) {
		WORD *start = (WORD *)words + first * length;

		TYPED(sort_spaced)(start, ceil_div(lines - first, rounds), length, rounds * length);
	}
}

/*
 * A group of vectors from each end is set aside, which makes room. Each further group is read from
 * the end that has less room, so there is always enough at both.
 */
static int64_t TYPED(partition)(char *words, int64_t count, int64_t pivot)
{
	const ptrdiff_t group_bytes = GROUP_VECTORS * VECTOR_BYTES;
	const VECTOR pivots = vsplat(VECTOR, pivot);
	struct gap gap = { words, words + count * sizeof(WORD) };
	const char *unread = gap.start + group_bytes, *unread_end = gap.end - group_bytes;
	VECTOR aside[3 * GROUP_VECTORS];
	size_t left;

	for (int v = 0; v < GROUP_VECTORS; v++) {
		aside[v] = vload(VECTOR, words + v * VECTOR_BYTES);
		aside[GROUP_VECTORS + v] = vload(VECTOR, unread_end + v * VECTOR_BYTES);
	}
	while (unread_end - unread >= group_bytes) {
		ptrdiff_t front = -(ptrdiff_t)(unread - gap.start <= gap.end - unread_end);
		const char *from = unread + ((unread_end - group_bytes - unread) & ~front);
		VECTOR group[GROUP_VECTORS];

		unread += group_bytes & front;
		unread_end -= group_bytes & ~front;
#pragma GCC unroll 8
		for (int v = 0; v < GROUP_VECTORS; v++)
			group[v] = vload(VECTOR, from + v * VECTOR_BYTES);
#pragma GCC unroll 8
		for (int v = 0; v < GROUP_VECTORS; v++)
			place_vector(&gap, (vu8)group[v], (vu8)pivots, sizeof(WORD));
	}
	for (int v = 0; v < GROUP_VECTORS; v++)
		aside[2 * GROUP_VECTORS + v] = vload(VECTOR, unread + v * VECTOR_BYTES);
	for (left = (gap.end - gap.start) / sizeof(WORD); left % WIDTH; left--) {
		WORD word = aside[(left - 1) / WIDTH][(left - 1) % WIDTH];

		place_word(&gap, &word, word > pivot, sizeof(WORD));
	}
	for (size_t v = 0; v < left / WIDTH; v++)
		place_vector(&gap, (vu8)aside[v], (vu8)pivots, sizeof(WORD));
	return (WORD *)gap.start - (WORD *)words;
}

#undef WIDTH
#undef WORD
#undef LARGEST
#undef VECTOR
#undef TYPED
