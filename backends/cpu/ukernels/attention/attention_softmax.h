/* SPDX-License-Identifier: MIT */
/* Softmax over a block of keys, and its gradient. attention.c includes it. */

/* Returns exp(a) for a <= 0. It is exactly 1 at 0, and exactly 0 from -88 down. */
VECTOR_INLINE vf32 exp_of_difference(vf32 a)
{
	vf32 power, fraction = rough_exp2_parts(vmax(lit(-88), a), LOG2_E, 0, &power);

	return fraction * power;
}

/* Returns a mask of the lanes that hold no key of the set, when the first lane holds key `first`.
 */
VECTOR_INLINE vi32 hidden_lanes(key_set visible, int first)
{
	vu32 bits;

	UNROLLED
	for (int i = 0; i < WIDTH; i++)
		bits[i] = 1u << i;
	return (vsplat(vu32, (uint32_t)(visible >> first)) & bits) == 0;
}

/* Returns the first key of a vector in the range, such that all earlier keys there are visible. */
VECTOR_INLINE int first_hidden(key_set visible, struct key_range range)
{
	key_set hidden = ~visible & ~first_keys(range.first);

	return hidden ? first_key_of(hidden) & -WIDTH : KEY_BLOCK;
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

/*
 * Sets the hidden keys' scores to minus infinity, and returns the largest score. That is never
 * minus infinity or NaN, so that subtracting it from a hidden key's score leaves minus infinity.
 */
VECTOR_INLINE float hide_and_find_maximum(float *scores, key_set visible, struct key_range range)
{
	int j = range.first, plain_end = (int)min64(first_hidden(visible, range), range.end);
	vf32 maxima = vsplat(vf32, -FLT_MAX);

#pragma GCC unroll 4
	for (; j < plain_end; j += WIDTH)
		maxima = vmax(vload(vf32, scores + j), maxima);
	for (; j < range.end; j += WIDTH) {
		vf32 a = vload(vf32, scores + j);

		a = pick(hidden_lanes(visible, j), lit(-INFINITY), a);
		vstore(scores + j, a);
		maxima = vmax(a, maxima);
	}
	return fold_lanes(maxima, true);
}

static void exponentiate(const struct score_rows *given, struct softmax_state *states)
{
	const struct score_rows rows = *given;

	for (int64_t i = 0; i < rows.count; i++)
		states[i].maximum = hide_and_find_maximum(matrix_row(rows.scores, i),
							  rows.visible[i], rows.range);
	for (int64_t i = 0; i < rows.count; i++) {
		float *scores = matrix_row(rows.scores, i), maximum = states[i].maximum;
		/* A key's lane follows from its position, so the range does not change the sum. */
		vf32 sums = { 0 };

		for (int j = rows.range.first; j < rows.range.end; j += WIDTH) {
			vf32 weights = exp_of_difference(vload(vf32, scores + j) - maximum);

			vstore(scores + j, weights);
			sums += weights;
		}
		states[i].sum = fold_lanes(sums, false);
	}
}

VECTOR_INLINE void merge_row(float *total, struct softmax_state *state, const float *part,
			     struct softmax_state added, int64_t width)
{
	vf32 maxima = vmax(vsplat(vf32, state->maximum), vsplat(vf32, added.maximum));
	vf32 old_factor = exp_of_difference(state->maximum - maxima);
	vf32 new_factor = exp_of_difference(added.maximum - maxima);

	*state = (struct softmax_state){ maxima[0],
					 state->sum * old_factor[0] + added.sum * new_factor[0] };
	for (int64_t j = 0; j < width; j += WIDTH)
		vstore(total + j, vfma(vload(vf32, total + j), old_factor,
				       vload(vf32, part + j) * new_factor));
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

static void differentiate(const struct score_rows *given, struct matrix grads,
			  const struct query_statistics *statistics)
{
	const struct score_rows rows = *given;

	for (int64_t i = 0; i < rows.count; i++) {
		float *scores = matrix_row(rows.scores, i), *row = matrix_row(grads, i);
		const struct query_statistics query = statistics[i];
		const key_set visible = rows.visible[i];

		for (int j = rows.range.first; j < rows.range.end; j += WIDTH) {
			vf32 weights = exp_of_difference(vload(vf32, scores + j) - query.maximum) *
				       query.inverse_sum;

			vstore(scores + j, weights);
			vstore(row + j, weights * (vload(vf32, row + j) - query.mean_grad));
		}
		for (int j = first_hidden(visible, rows.range); j < rows.range.end; j += WIDTH) {
			vi32 kept = ~hidden_lanes(visible, j);

			vstore(scores + j, vload(vi32, scores + j) & kept);
			vstore(row + j, vload(vi32, row + j) & kept);
		}
	}
}
