/* SPDX-License-Identifier: MIT */
/* Softmax over a block of keys, and its gradient. attention.c includes it. */

/* Returns exp(a) for a <= 0. It is exactly 1 at 0, and exactly 0 from -88 down. */
VECTOR_INLINE vf32 exp_of_difference(vf32 a)
{
	vf32 power, fraction = rough_exp2_parts(vmax(lit(-88), a), LOG2_E, 0, &power);

	return fraction * power;
}

/* Returns a mask of the lanes that hold a key of the set, when the first lane holds key `first`. */
VECTOR_INLINE vi32 lanes_in(key_set keys, int first)
{
	vu32 bits;

	for (int i = 0; i < WIDTH; i++)
		bits[i] = 1u << i;
	return (vsplat(vu32, (uint32_t)(keys >> first)) & bits) == bits;
}

/* Returns the largest lane, or the sum of the lanes. */
VECTOR_INLINE float fold_lanes(vf32 a, bool finds_maximum)
{
	UNROLLED
	for (int half = WIDTH / 2; half; half /= 2) {
		vf32 partners;

		UNROLLED
		for (int i = 0; i < WIDTH; i++)
			partners[i] = a[i ^ half];
		a = finds_maximum ? vmax(a, partners) : a + partners;
	}
	return a[0];
}

/* Sets the hidden keys' elements to `filler`. */
VECTOR_INLINE void fill_hidden(const struct score_rows *rows, struct matrix matrix, float filler)
{
	const struct key_range range = rows->range;
	const key_set covered =
		first_keys((int)round_up(range.end, WIDTH)) & ~first_keys(range.first);

	for (int64_t i = 0; i < rows->count; i++) {
		const key_set hidden = covered & ~rows->visible[i];
		float *row = matrix_row(matrix, i);

		if (!hidden)
			continue;
		for (int j = first_key_of(hidden) & -WIDTH; j < range.end; j += WIDTH)
			vstore(row + j, pick(lanes_in(hidden, j), vsplat(vf32, filler),
					     vload(vf32, row + j)));
	}
}

/* The result is never minus infinity or NaN, so that a hidden key's weight is always 0. */
VECTOR_INLINE float find_maximum(const float *scores, int64_t vectors)
{
	vf32 maxima = vsplat(vf32, -FLT_MAX);

	for (int64_t v = 0; v < vectors; v++)
		maxima = vmax(vload(vf32, scores + v * WIDTH), maxima);
	return fold_lanes(maxima, true);
}

/*
 * A key's lane follows from its position, so the hidden keys at either end do not change the sum.
 */
VECTOR_INLINE float exponentiate_row(float *scores, int64_t vectors, float maximum)
{
	vf32 sums = { 0 };

	for (int64_t v = 0; v < vectors; v++) {
		vf32 weights = exp_of_difference(vload(vf32, scores + v * WIDTH) - maximum);

		vstore(scores + v * WIDTH, weights);
		sums += weights;
	}
	return fold_lanes(sums, false);
}

VECTOR_INLINE void exponentiate_rows(struct matrix scores, int64_t rows, int64_t vectors,
				     struct softmax_state *states)
{
	for (int64_t i = 0; i < rows; i++)
		states[i].maximum = find_maximum(matrix_row(scores, i), vectors);
	for (int64_t i = 0; i < rows; i++)
		states[i].sum = exponentiate_row(matrix_row(scores, i), vectors, states[i].maximum);
}

static void exponentiate(const struct score_rows *rows, struct softmax_state *states)
{
	const struct matrix scores = submatrix(rows->scores, 0, rows->range.first);
	int64_t vectors = ceil_div(rows->range.end - rows->range.first, WIDTH);

	fill_hidden(rows, rows->scores, -INFINITY);
	/* With a constant count, the compiler unrolls the loops of a whole block. */
	if (vectors == KEY_BLOCK / WIDTH)
		exponentiate_rows(scores, rows->count, KEY_BLOCK / WIDTH, states);
	else
		exponentiate_rows(scores, rows->count, vectors, states);
}

/* The side with the smaller maximum is scaled down to the other's. */
VECTOR_INLINE void merge_row(float *total, struct softmax_state *state, const float *part,
			     struct softmax_state added, int64_t width)
{
	const struct softmax_state sides[2] = { *state, added };
	const float *rows[2] = { total, part };
	const int high = added.maximum > state->maximum, low = !high;
	const vf32 factor =
		exp_of_difference(vsplat(vf32, sides[low].maximum - sides[high].maximum));

	*state = (struct softmax_state){ sides[high].maximum,
					 sides[low].sum * factor[0] + sides[high].sum };
#pragma GCC unroll 4
	for (int64_t j = 0; j < width; j += WIDTH)
		vstore(total + j,
		       vfma(vload(vf32, rows[low] + j), factor, vload(vf32, rows[high] + j)));
}

static void merge(struct partial_results total, struct partial_results part, int64_t rows,
		  int64_t width)
{
	for (int64_t i = 0; i < rows; i++) {
		float *to = matrix_row(total.rows, i);
		const float *from = matrix_row(part.rows, i);

		if (part.states[i].sum == 0)
			continue;
		if (total.states[i].sum != 0) {
			merge_row(to, &total.states[i], from, part.states[i], width);
			continue;
		}
		total.states[i] = part.states[i];
		for (int64_t j = 0; j < width; j += WIDTH)
			vstore(to + j, vload(vf32, from + j));
	}
}

/* Adding zeros turns -0 into 0, so the sign cannot show whether a hidden key was skipped. */
static void scale_row(float *to, const float *from, float factor, const float *addend,
		      int64_t width)
{
	const vf32 zeros = { 0 };
	int64_t j = 0;

	for (; j + WIDTH <= width; j += WIDTH)
		vstore(to + j,
		       vload(vf32, from + j) * factor + (addend ? vload(vf32, addend + j) : zeros));
	for (; j < width; j++)
		to[j] = from[j] * factor + (addend ? addend[j] : 0);
}

static float dot(const float *grad, const float *result, int64_t width)
{
	vf32 sums = { 0 };

	for (int64_t j = 0; j < width; j += WIDTH) {
		vf32 a = vload(vf32, grad + j);
		vf32 b = j + WIDTH <= width ? vload(vf32, result + j) :
					      vload_part(vf32, result + j, width - j);

		sums += pick(a == 0, lit(0), a * b);
	}
	return fold_lanes(pick(non_finite_lanes(sums), vsplat(vf32, NAN), sums), false);
}

static void differentiate(const struct score_rows *rows, struct matrix grads,
			  const struct query_statistics *statistics)
{
	const struct key_range range = rows->range;

	for (int64_t i = 0; i < rows->count; i++) {
		float *scores = matrix_row(rows->scores, i), *row = matrix_row(grads, i);
		const struct query_statistics query = statistics[i];

		for (int64_t j = range.first; j < range.end; j += WIDTH) {
			vf32 weights = exp_of_difference(vload(vf32, scores + j) - query.maximum) *
				       query.inverse_sum;

			vstore(scores + j, weights);
			vstore(row + j, weights * (vload(vf32, row + j) - query.mean_grad));
		}
	}
	fill_hidden(rows, rows->scores, 0);
	fill_hidden(rows, grads, 0);
}
