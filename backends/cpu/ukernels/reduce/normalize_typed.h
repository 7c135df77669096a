/* SPDX-License-Identifier: MIT */
/* The body of normalize.c for one SCALAR type. SCALED_EXP(x) is exp(x) * SCALED_ONE, for x <= 0. */
#define WIDTH LANES(VECTOR)

/* A line's last vector ends where the line does, so it may overlap the previous vector. */
VECTOR_INLINE VECTOR TYPED(load_last)(const SCALAR *line, int64_t length)
{
	return likely(length >= WIDTH) ? vload(VECTOR, line + length - WIDTH) :
					 vload_part(VECTOR, line, length);
}

VECTOR_INLINE void TYPED(store_last)(SCALAR *line, int64_t length, VECTOR value)
{
	if (likely(length >= WIDTH))
		vstore(line + length - WIDTH, value);
	else
		vstore_part(line, value, length);
}

/* Returns a mask of the lanes in the last vector that no earlier vector has covered. */
VECTOR_INLINE MASK TYPED(uncovered_lanes)(int64_t length)
{
	MASK rest = vsplat(MASK, (size_t)length % WIDTH);

	return length < WIDTH ? LANE_NUMBERS(MASK) < rest : LANE_NUMBERS(MASK) >= WIDTH - rest;
}

VECTOR_INLINE VECTOR TYPED(term)(enum statistic statistic, VECTOR x, SCALAR centre)
{
	if (statistic == LARGEST)
		return x;
	x -= centre;
	return statistic == DISTANCES ? x : statistic == SQUARES ? x * x : SCALED_EXP(x);
}

/* The maximum may miss a NaN, but the sum in the next pass propagates it. */
VECTOR_INLINE VECTOR TYPED(join)(enum statistic statistic, VECTOR a, VECTOR b)
{
	return statistic == LARGEST ? vmax(a, b) : a + b;
}

VECTOR_INLINE SCALAR TYPED(join_lanes)(enum statistic statistic, VECTOR total)
{
#pragma GCC unroll 4
	for (int half = WIDTH / 2; half; half /= 2) {
		VECTOR partners;

#pragma GCC unroll 16
		for (int i = 0; i < WIDTH; i++)
			partners[i] = total[i ^ half];
		total = TYPED(join)(statistic, total, partners);
	}
	return total[0];
}

/*
 * Computes a statistic of one line, and stores any kept terms in `kept`. The slower statistics also
 * prefetch the data that lies `ahead` elements further on.
 */
VECTOR_INLINE SCALAR TYPED(measure)(enum statistic statistic, const SCALAR *x, int64_t length,
				    SCALAR centre, SCALAR *kept, int64_t ahead)
{
	const VECTOR nothing = vsplat(VECTOR, statistic == LARGEST ? -INFINITY : 0);
	const bool keeps = statistic == KEPT_EXPONENTIALS;
	/* Load the last vector now, because `kept` may be `x` and overwrite part of it. */
	const VECTOR final = TYPED(load_last)(x, length);
	VECTOR total = nothing, terms[UNROLL];
	int64_t i = 0;

	while (i + UNROLL * WIDTH <= length) {
		int64_t end = min64(length, i + BLOCK_VECTORS * WIDTH);
		VECTOR block = nothing;

		for (; i + UNROLL * WIDTH <= end; i += UNROLL * WIDTH) {
			if (statistic >= SQUARES)
				prefetch_bytes(x + i + ahead, sizeof(terms));
			for (int v = 0; v < UNROLL; v++)
				terms[v] = TYPED(term)(statistic, vload(VECTOR, x + i + v * WIDTH),
						       centre);
			for (int v = 0; keeps && v < UNROLL; v++)
				vstore(kept + i + v * WIDTH, terms[v]);
			for (int half = UNROLL / 2; half; half /= 2)
				for (int v = 0; v < half; v++)
					terms[v] =
						TYPED(join)(statistic, terms[v], terms[v + half]);
			block = TYPED(join)(statistic, block, terms[0]);
		}
		total = TYPED(join)(statistic, total, block);
	}
#pragma GCC unroll 1
	for (; i + WIDTH <= length; i += WIDTH) {
		terms[0] = TYPED(term)(statistic, vload(VECTOR, x + i), centre);
		total = TYPED(join)(statistic, total, terms[0]);
		if (keeps)
			vstore(kept + i, terms[0]);
	}
	if (i < length) {
		VECTOR last = TYPED(term)(statistic, final, centre);

		total = TYPED(join)(statistic, total,
				    pick(TYPED(uncovered_lanes)(length), last, nothing));
		if (keeps)
			TYPED(store_last)(kept, length, last);
	}
	return TYPED(join_lanes)(statistic, total);
}

/* The mean is found from the distances to the first element, so it is exact for a constant line. */
VECTOR_INLINE SCALAR TYPED(mean)(const SCALAR *x, int64_t length)
{
	return TYPED(measure)(DISTANCES, x, length, *x, NULL, 0) / length + *x;
}

VECTOR_INLINE VECTOR TYPED(inverse_deviations)(VECTOR squares, int64_t length, double epsilon)
{
	return 1 / TYPED(sqrt)(squares / (SCALAR)length + (SCALAR)epsilon);
}

/* The values that turn a line's elements, or for softmax their exponentials, into results. */
struct TYPED(finish) {
	SCALAR centre, scale;
	const SCALAR *weight, *bias;
};

/* Returns the last vector of results for the `count` elements that start at `at`. */
VECTOR_INLINE VECTOR TYPED(result)(enum norm norm, struct TYPED(finish) finish, const SCALAR *x,
				   int64_t at, int64_t count)
{
	VECTOR y = TYPED(load_last)(x + at, count);

	if (norm == NORM_SOFTMAX)
		return y * finish.scale;
	if (norm == NORM_LOG_SOFTMAX)
		return y - finish.centre - finish.scale;
	y = (y - finish.centre) * finish.scale;
	if (finish.bias)
		return vfma(y, TYPED(load_last)(finish.weight + at, count),
			    TYPED(load_last)(finish.bias + at, count));
	return finish.weight ? y * TYPED(load_last)(finish.weight + at, count) : y;
}

VECTOR_INLINE void TYPED(write_line)(enum norm norm, struct TYPED(finish) finish, SCALAR *out,
				     const SCALAR *x, int64_t length)
{
	VECTOR last = TYPED(result)(norm, finish, x, 0, length);

#pragma GCC unroll 2
	for (int64_t i = 0; i + WIDTH < length; i += WIDTH)
		vstore(out + i, TYPED(result)(norm, finish, x, i, WIDTH));
	TYPED(store_last)(out, length, last);
}

/* Normalizes up to WIDTH lines. Each line's centre and scale take one lane of a vector. */
VECTOR_INLINE void TYPED(normalize_group)(enum norm norm, const struct normalized_lines *lines,
					  SCALAR *out, const SCALAR *in, int count)
{
	const bool is_softmax = norm == NORM_SOFTMAX || norm == NORM_LOG_SOFTMAX;
	const int64_t length = lines->length;
	const SCALAR *weight = (const SCALAR *)lines->weight, *bias = (const SCALAR *)lines->bias;
	VECTOR centres = { 0 }, scales = vsplat(VECTOR, 1);

	for (int i = 0; i < count; i++) {
		const SCALAR *x = in + i * length;

		if (is_softmax)
			centres[i] = TYPED(measure)(LARGEST, x, length, 0, NULL, 0);
		else if (lines->norm == NORM_LAYER)
			centres[i] = TYPED(mean)(x, length);
	}
	for (int i = 0; i < count; i++)
		scales[i] = TYPED(measure)(norm == NORM_SOFTMAX ? KEPT_EXPONENTIALS :
					   is_softmax		? EXPONENTIALS :
								  SQUARES,
					   in + i * length, length, centres[i], out + i * length,
					   count * length);
	if (norm == NORM_SOFTMAX)
		scales = 1 / scales;
	else if (norm == NORM_LOG_SOFTMAX)
		scales = TYPED(log)(scales / SCALED_ONE);
	else
		scales = TYPED(inverse_deviations)(scales, length, lines->epsilon);
	for (int i = 0; i < count; i++) {
		struct TYPED(finish) finish = { centres[i], scales[i], weight, bias };
		const SCALAR *from = norm == NORM_SOFTMAX ? out : in;

		TYPED(write_line)(norm, finish, out + i * length, from + i * length, length);
	}
}

static void TYPED(normalize)(const struct normalized_lines *lines)
{
	int64_t group = min64(WIDTH, ceil_div(GROUP_BYTES, lines->length * sizeof(SCALAR)));

	for (int64_t first = 0; first < lines->count; first += group) {
		const SCALAR *in = (const SCALAR *)lines->in + first * lines->length;
		SCALAR *out = (SCALAR *)lines->out + first * lines->length;
		int count = (int)min64(group, lines->count - first);

		if (lines->norm == NORM_SOFTMAX)
			TYPED(normalize_group)(NORM_SOFTMAX, lines, out, in, count);
		else if (lines->norm == NORM_LOG_SOFTMAX)
			TYPED(normalize_group)(NORM_LOG_SOFTMAX, lines, out, in, count);
		else /* an RMS norm runs as a layer norm whose centre stays 0 */
			TYPED(normalize_group)(NORM_LAYER, lines, out, in, count);
	}
}

/* Replaces the columns of `length` vectors with their softmax, or its logarithm. */
VECTOR_INLINE void TYPED(softmax_lanes)(VECTOR *rows, int64_t length, bool logarithm)
{
	VECTOR largest = rows[0], sum = { 0 };

	for (int64_t i = 1; i < length; i++)
		largest = vmax(rows[i], largest);
	for (int64_t i = 0; i < length; i++) {
		VECTOR shifted = rows[i] - largest, term = SCALED_EXP(shifted);

		sum += term;
		rows[i] = logarithm ? shifted : term;
	}
	sum = logarithm ? TYPED(log)(sum / SCALED_ONE) : 1 / sum;
	for (int64_t i = 0; i < length; i++)
		rows[i] = logarithm ? rows[i] - sum : rows[i] * sum;
}

VECTOR_INLINE void TYPED(standardize_lanes)(VECTOR *rows, const struct normalized_lines *lines)
{
	const SCALAR *weight = (const SCALAR *)lines->weight, *bias = (const SCALAR *)lines->bias;
	const int64_t length = lines->length;
	VECTOR centre = { 0 }, squares = { 0 }, scale;

	if (lines->norm == NORM_LAYER) {
		for (int64_t i = 0; i < length; i++)
			centre += rows[i] - rows[0];
		centre = centre / (SCALAR)length + rows[0];
	}
	for (int64_t i = 0; i < length; i++) {
		rows[i] -= centre;
		squares += rows[i] * rows[i];
	}
	scale = TYPED(inverse_deviations)(squares, length, lines->epsilon);
	for (int64_t i = 0; i < length; i++)
		rows[i] = vfma(rows[i] * scale, vsplat(VECTOR, weight ? weight[i] : 1),
			       vsplat(VECTOR, bias ? bias[i] : -(SCALAR)0));
}

static void TYPED(normalize_columns)(const struct normalized_lines *lines)
{
	const int64_t count = lines->count, length = lines->length;

	ASSUME(length > 0 && length < MIN_NORMALIZED_LENGTH);
	for (int64_t first = 0; first < count; first += WIDTH) {
		const int64_t lanes = min64(WIDTH, count - first);
		VECTOR rows[MIN_NORMALIZED_LENGTH];

		for (int64_t i = 0; i < length; i++)
			rows[i] = TYPED(load_last)((const SCALAR *)lines->in + i * count + first,
						   lanes);
		if (lines->norm == NORM_SOFTMAX)
			TYPED(softmax_lanes)(rows, length, false);
		else if (lines->norm == NORM_LOG_SOFTMAX)
			TYPED(softmax_lanes)(rows, length, true);
		else
			TYPED(standardize_lanes)(rows, lines);
		for (int64_t i = 0; i < length; i++)
			TYPED(store_last)((SCALAR *)lines->out + i * count + first, lanes, rows[i]);
	}
}

#include "cpu/ukernels/reduce/normalize_grad_typed.h"

#undef WIDTH
#undef SCALAR
#undef VECTOR
#undef MASK
#undef TYPED
#undef SCALED_EXP
#undef SCALED_ONE
