/* SPDX-License-Identifier: MIT */
/* Softmax over a block of keys, and its gradient. attention.c includes it. */

/* Returns exp(a) for a <= 0. It is exactly 1 at 0, and exactly 0 from -88 down. */
VECTOR_INLINE vf32 exp_of_difference(vf32 a)
{
#ifdef VECTOR_AVX512
	/* One shuffle looks up 2^(i / 32), which leaves little for the polynomial to do. */
	static const float powers[32] = {
		0x1.000000p0f, 0x1.059b0ep0f, 0x1.0b5586p0f, 0x1.11301ep0f, 0x1.172b84p0f,
		0x1.1d4874p0f, 0x1.2387a6p0f, 0x1.29e9e0p0f, 0x1.306fe0p0f, 0x1.371a74p0f,
		0x1.3dea64p0f, 0x1.44e086p0f, 0x1.4bfdaep0f, 0x1.5342b6p0f, 0x1.5ab07ep0f,
		0x1.6247ecp0f, 0x1.6a09e6p0f, 0x1.71f75ep0f, 0x1.7a1148p0f, 0x1.82589ap0f,
		0x1.8ace54p0f, 0x1.93737cp0f, 0x1.9c4918p0f, 0x1.a5503cp0f, 0x1.ae89fap0f,
		0x1.b7f770p0f, 0x1.c199bep0f, 0x1.cb720ep0f, 0x1.d5818ep0f, 0x1.dfc974p0f,
		0x1.ea4afap0f, 0x1.f50766p0f,
	};
	vf32 shifted = vfma(a, lit(LOG2_E), lit(ROUNDER / 32)), rounded = shifted - ROUNDER / 32;
	vf32 rest = POLYNOMIAL(vfma(a, lit(LOG2_E), -rounded), 1, 0x1.62e584p-1f, 0x1.ebfbe0p-3f);
	vf32 power = _mm512_permutex2var_ps(vload(vf32, powers), (__m512i)shifted,
					    vload(vf32, powers + WIDTH));

	return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(a, lit(-87), _CMP_NLT_UQ), power * rest,
				      rounded);
#else
	vf32 power, fraction = rough_exp2_parts(vmax(lit(-88), a), LOG2_E, 0, &power);

	return fraction * power;
#endif
}

/* Returns a mask of the lanes that hold a key of the set, when the first lane holds key `first`. */
VECTOR_INLINE vi32 lanes_in(key_set keys, int first)
{
	vu32 bits;

	for (int i = 0; i < WIDTH; i++)
		bits[i] = 1u << i;
	return (vsplat(vu32, (uint32_t)(keys >> first)) & bits) == bits;
}

/*
 * Combines each lane with the one `half` away. The lanes whose numbers have that bit get the
 * results for `b`, and the others those for `a`.
 */
VECTOR_INLINE vf32 fold_halves(vf32 a, vf32 b, int half, bool finds_maximum)
{
	const vi32 is_of_b = (LANE_NUMBERS(vi32) & half) != 0;
	vf32 own = pick(is_of_b, b, a), others = pick(is_of_b, a, b), partners;

	UNROLLED
	for (int i = 0; i < WIDTH; i++)
		partners[i] = others[i ^ half];
	return finds_maximum ? vmax(own, partners) : own + partners;
}

/*
 * Finds the largest lane, or the sum of the lanes, of `count` vectors at once. Lane i * WIDTH /
 * count of the result has that of vector i, whose bits do not depend on the count.
 */
VECTOR_INLINE vf32 fold_vectors(vf32 *vectors, int count, bool finds_maximum)
{
	UNROLLED
	for (int half = WIDTH / 2; half; half /= 2) {
		const int apart = count * half / WIDTH, folds = apart ?: 1;

		UNROLLED
		for (int i = 0; i < folds; i++)
			vectors[i] =
				fold_halves(vectors[i], vectors[i + apart], half, finds_maximum);
	}
	return vectors[0];
}

/* Sets the hidden keys' elements to `filler`. */
VECTOR_INLINE void fill_hidden(const struct score_rows *rows, struct matrix matrix, float filler)
{
	const struct key_range range = rows->range;
	const key_set covered =
		first_keys((int)round_up(range.end, WIDTH)) & ~first_keys(range.first);

	for (int64_t i = 0; rows->visible && i < rows->count; i++) {
		const key_set hidden = covered & ~rows->visible[i];
		float *row = matrix_row(matrix, i);

		if (!hidden)
			continue;
		for (int j = first_key_of(hidden) & -WIDTH; j < range.end; j += WIDTH)
			vstore(row + j, pick(lanes_in(hidden, j), vsplat(vf32, filler),
					     vload(vf32, row + j)));
	}
}

/* No lane is ever minus infinity or NaN, so that a hidden key's weight is always 0. */
VECTOR_INLINE vf32 find_maxima(const float *scores, int64_t vectors)
{
	vf32 maxima = vsplat(vf32, -FLT_MAX);

	for (int64_t v = 0; v < vectors; v++)
		maxima = vmax(vload(vf32, scores + v * WIDTH), maxima);
	return maxima;
}

/*
 * A key's lane follows from its position, so the hidden keys at either end do not change the sums.
 */
VECTOR_INLINE vf32 exponentiate_row(float *scores, int64_t vectors, float maximum)
{
	vf32 sums = { 0 };

	for (int64_t v = 0; v < vectors; v++) {
		vf32 weights = exp_of_difference(vload(vf32, scores + v * WIDTH) - maximum);

		vstore(scores + v * WIDTH, weights);
		sums += weights;
	}
	return sums;
}

/* Folds across lanes have a long latency, so this many rows share each. */
enum { FOLDED_ROWS = WIDTH < 8 ? WIDTH : 8 };

/* Finds the maxima of `count` rows, or else exponentiates them and finds their sums. */
VECTOR_INLINE void fold_rows(struct matrix scores, int count, int64_t vectors,
			     struct softmax_state *states, bool finds_maxima)
{
	vf32 lanes[FOLDED_ROWS];
	float results[WIDTH];

	NOT_UNROLLED
	for (int i = 0; i < count; i++)
		lanes[i] = finds_maxima ? find_maxima(matrix_row(scores, i), vectors) :
					  exponentiate_row(matrix_row(scores, i), vectors,
							   states[i].maximum);
	vstore(results, fold_vectors(lanes, count, finds_maxima));
	UNROLLED
	for (int i = 0; i < count; i++)
		*(finds_maxima ? &states[i].maximum : &states[i].sum) = results[i * WIDTH / count];
}

VECTOR_INLINE void exponentiate_rows(struct matrix scores, int64_t rows, int64_t vectors,
				     struct softmax_state *states)
{
	UNROLLED
	for (int pass = 0; pass < 2; pass++) {
		int64_t i = 0;

		for (; i + FOLDED_ROWS <= rows; i += FOLDED_ROWS)
			fold_rows(submatrix(scores, i, 0), FOLDED_ROWS, vectors, states + i, !pass);
		for (; i < rows; i++)
			fold_rows(submatrix(scores, i, 0), 1, vectors, states + i, !pass);
	}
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

/* Each pair of lanes gets the first (0) or the second (1) of that pair in `a`, and then in `b`. */
VECTOR_INLINE vf32 zip_pairs(vf32 a, vf32 b, int which)
{
	vu64 low = (vu64)a >> 32 * which, high = (vu64)b << 32 * !which;

	return pick((LANE_NUMBERS(vi32) & 1) != 0, (vf32)high, (vf32)low);
}

/* Both sides are scaled to the larger maximum, so one of the two factors is exactly 1. */
static void merge_states(struct softmax_state *total, const struct softmax_state *part,
			 int64_t rows, struct merge_factors *factors)
{
	for (int64_t first = 0; first < rows; first += WIDTH / 2) {
		int64_t count = min64(WIDTH / 2, rows - first);
		vf32 old = vload_part(vf32, total + first, 2 * count);
		vf32 added = vload_part(vf32, part + first, 2 * count);
		vf32 maxima = zip_pairs(old, added, 0), sums = zip_pairs(old, added, 1);
		vi32 is_empty = sums == 0;
		vf32 larger, scales;

		maxima = pick(is_empty, vsplat(vf32, -FLT_MAX), maxima);
		larger = fold_halves(maxima, maxima, 1, true);
		scales = exp_of_difference(maxima - larger);
		sums *= scales;
		vstore_part(total + first, zip_pairs(larger, fold_halves(sums, sums, 1, false), 0),
			    2 * count);
		vstore_part(factors + first, pick(is_empty, vsplat(vf32, NO_KEYS), scales),
			    2 * count);
	}
}

static void merge(struct partial_results total, struct partial_results part, int64_t rows,
		  int64_t width)
{
	for (int64_t i = 0; i < rows; i++) {
		struct merge_factors factors;

		merge_states(total.states + i, part.states + i, 1, &factors);
		for (int64_t j = 0; j < width; j += WIDTH) {
			vf32 added = vload(vf32, matrix_row(part.rows, i) + j);

			merge_vectors(matrix_row(total.rows, i) + j, &added, 1, factors);
		}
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
	sums = pick(non_finite_lanes(sums), vsplat(vf32, NAN), sums);
	return fold_vectors(&sums, 1, false)[0];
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
