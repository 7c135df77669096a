/* SPDX-License-Identifier: MIT */
/* The gradients of softmax and the norms, for the type of normalize_typed.h, which includes this.
 */

struct TYPED(line) {
	const SCALAR *x, *grad, *weight;
	SCALAR *weight_grad, *bias_grad;
	SCALAR centre, scale;
};

/* A line's sums of the weighted gradient, and of that times the normalized elements. */
struct TYPED(sums) {
	VECTOR plain, along;
};

/* These functions work on the last vector of the `count` elements that start at `at`. */
VECTOR_INLINE VECTOR TYPED(normalized)(enum norm norm, struct TYPED(line) line, int64_t at,
				       int64_t count)
{
	VECTOR x = TYPED(load_last)(line.x + at, count);

	return norm == NORM_LAYER ? (x - line.centre) * line.scale : x;
}

VECTOR_INLINE VECTOR TYPED(weighted)(enum norm norm, struct TYPED(line) line, VECTOR grad,
				     int64_t at, int64_t count)
{
	return norm == NORM_LAYER && line.weight ?
		       grad * TYPED(load_last)(line.weight + at, count) :
		       grad;
}

/* Only the lanes of `counted` are added. */
VECTOR_INLINE void TYPED(add_terms)(enum norm norm, struct TYPED(line) line,
				    struct TYPED(sums) * sums, int64_t at, int64_t count,
				    MASK counted)
{
	const VECTOR zero = { 0 }, grad = TYPED(load_last)(line.grad + at, count);
	VECTOR y = pick(counted, TYPED(normalized)(norm, line, at, count), zero);
	VECTOR weighted = pick(counted, TYPED(weighted)(norm, line, grad, at, count), zero);

	sums->plain += weighted;
	sums->along = vfma(weighted, y, sums->along);
	if (norm == NORM_LAYER && line.weight_grad) {
		VECTOR own = pick(counted, grad, zero);

		TYPED(store_last)
		(line.weight_grad + at, count,
		 vfma(own, y, TYPED(load_last)(line.weight_grad + at, count)));
		TYPED(store_last)
		(line.bias_grad + at, count, own + TYPED(load_last)(line.bias_grad + at, count));
	}
}

/* Each block is summed apart, which limits the rounding error. */
VECTOR_INLINE struct TYPED(sums)
	TYPED(sum_line)(enum norm norm, struct TYPED(line) line, int64_t length)
{
	struct TYPED(sums) total = { 0 };
	int64_t i = 0;

	while (i + WIDTH <= length) {
		int64_t end = min64(length, i + GRADIENT_BLOCK_VECTORS * WIDTH);
		struct TYPED(sums) block = { 0 };

		for (; i + WIDTH <= end; i += WIDTH)
			TYPED(add_terms)(norm, line, &block, i, WIDTH, vsplat(MASK, -1));
		total.plain += block.plain;
		total.along += block.along;
	}
	if (i < length)
		TYPED(add_terms)(norm, line, &total, 0, length, TYPED(uncovered_lanes)(length));
	return total;
}

VECTOR_INLINE VECTOR TYPED(input_grad)(enum norm norm, struct TYPED(line) line, SCALAR plain,
				       SCALAR along, int64_t at, int64_t count)
{
	VECTOR y = TYPED(normalized)(norm, line, at, count);
	VECTOR grad =
		TYPED(weighted)(norm, line, TYPED(load_last)(line.grad + at, count), at, count);

	if (norm == NORM_SOFTMAX)
		return y * (grad - along);
	if (norm == NORM_LOG_SOFTMAX)
		return grad - TYPED(exp)(y) * plain;
	return vfma(y, vsplat(VECTOR, -along), grad - plain) * line.scale;
}

/* Takes up to WIDTH lines through each step together, as normalize_group() does. */
VECTOR_INLINE void TYPED(gradient_group)(enum norm norm, const struct normalized_gradients *lines,
					 int64_t first, int count)
{
	const int64_t length = lines->length;
	VECTOR scales = vsplat(VECTOR, 1), plain = { 0 }, along = { 0 };
	struct TYPED(line) group[WIDTH];

	for (int i = 0; i < count; i++) {
		group[i] = (struct TYPED(line)){
			(const SCALAR *)lines->in + (first + i) * lines->in_stride,
			(const SCALAR *)lines->grad + (first + i) * lines->grad_stride,
			(const SCALAR *)lines->weight,
			(SCALAR *)lines->weight_grad,
			(SCALAR *)lines->bias_grad,
		};
		if (lines->norm == NORM_LAYER)
			group[i].centre = TYPED(mean)(group[i].x, length);
	}
	for (int i = 0; norm == NORM_LAYER && i < count; i++)
		scales[i] = TYPED(measure)(SQUARES, group[i].x, length, group[i].centre, NULL,
					   count * lines->in_stride);
	if (norm == NORM_LAYER)
		scales = TYPED(inverse_deviations)(scales, length, lines->epsilon);
	for (int i = 0; i < count; i++) {
		struct TYPED(sums) sums;

		group[i].scale = scales[i];
		sums = TYPED(sum_line)(norm, group[i], length);
		plain[i] = lines->norm == NORM_RMS ? 0 : TYPED(join_lanes)(DISTANCES, sums.plain);
		along[i] = TYPED(join_lanes)(DISTANCES, sums.along);
	}
	if (norm == NORM_LAYER) {
		plain /= (SCALAR)length;
		along /= (SCALAR)length;
	}
	for (int i = 0; i < count; i++) {
		const struct TYPED(line) line = group[i];
		SCALAR *out = (SCALAR *)lines->out + (first + i) * length;

		for (int64_t at = 0; at + WIDTH < length; at += WIDTH)
			vstore(out + at,
			       TYPED(input_grad)(norm, line, plain[i], along[i], at, WIDTH));
		TYPED(store_last)
		(out, length, TYPED(input_grad)(norm, line, plain[i], along[i], 0, length));
	}
}

static void TYPED(gradient)(const struct normalized_gradients *lines)
{
	int64_t group = min64(WIDTH, ceil_div(GROUP_BYTES / 2, lines->length * sizeof(SCALAR)));

	for (int64_t first = 0; first < lines->count; first += group) {
		int count = (int)min64(group, lines->count - first);

		if (lines->norm == NORM_SOFTMAX)
			TYPED(gradient_group)(NORM_SOFTMAX, lines, first, count);
		else if (lines->norm == NORM_LOG_SOFTMAX)
			TYPED(gradient_group)(NORM_LOG_SOFTMAX, lines, first, count);
		else
			TYPED(gradient_group)(NORM_LAYER, lines, first, count);
	}
}
