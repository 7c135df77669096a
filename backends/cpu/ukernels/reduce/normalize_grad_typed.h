/* SPDX-License-Identifier: MIT */
/*
 * The gradients of softmax and the norms, for the type of normalize_typed.h, which includes this.
 */

struct TYPED(line) {
	const SCALAR *x, *grad, *weight;
	SCALAR *weight_grad, *bias_grad;
	SCALAR centre, scale;
	SCALAR gain; /* the last factor of a norm's gradient */
	/*
	 * The next line's elements and gradient are fetched from these while this one is written.
	 */
	const SCALAR *next_x, *next_grad;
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
	return vfma(y, vsplat(VECTOR, -along), grad - plain) * line.gain;
}

VECTOR_INLINE void TYPED(write_grad)(enum norm norm, struct TYPED(line) line, SCALAR plain,
				     SCALAR along, SCALAR *out, int64_t length)
{
	for (int64_t at = 0; at + WIDTH < length; at += WIDTH) {
		__builtin_prefetch(line.next_x + at);
		__builtin_prefetch(line.next_grad + at);
		vstore(out + at, TYPED(input_grad)(norm, line, plain, along, at, WIDTH));
	}
	TYPED(store_last)(out, length, TYPED(input_grad)(norm, line, plain, along, 0, length));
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

		group[i].scale = group[i].gain = scales[i];
		group[i].next_x = group[i].x + count * lines->in_stride;
		group[i].next_grad = group[i].grad + count * lines->grad_stride;
		sums = TYPED(sum_line)(norm, group[i], length);
		plain[i] = lines->norm == NORM_RMS ? 0 : TYPED(join_lanes)(DISTANCES, sums.plain);
		along[i] = TYPED(join_lanes)(DISTANCES, sums.along);
	}
	if (norm == NORM_LAYER) {
		plain /= (SCALAR)length;
		along /= (SCALAR)length;
	}
	for (int i = 0; i < count; i++)
		TYPED(write_grad)
	(norm, group[i], plain[i], along[i], (SCALAR *)lines->out + (first + i) * length, length);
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

/* The runs' sums are added in f64, because there may be very many. */
static void TYPED(channel_gradient)(const struct batch_gradients *part)
{
	const int64_t length = part->length, end = part->count * part->stride;
	struct TYPED(line) line = { .centre = *(const SCALAR *)part->mean,
				    .scale = *(const SCALAR *)part->scale,
				    .gain = *(const SCALAR *)part->gain };
	double plain = 0, along = 0;

	for (int64_t at = 0; at < end; at += part->stride) {
		struct TYPED(sums) sums;

		line.x = (const SCALAR *)part->in + at;
		line.grad = (const SCALAR *)part->grad + at;
		sums = TYPED(sum_line)(NORM_LAYER, line, length);
		plain += TYPED(join_lanes)(DISTANCES, sums.plain);
		along += TYPED(join_lanes)(DISTANCES, sums.along);
	}
	*(SCALAR *)part->bias_grad = (SCALAR)plain;
	*(SCALAR *)part->weight_grad = (SCALAR)along;
	plain /= (double)part->total;
	along /= (double)part->total;
	for (int64_t at = 0; at < end; at += part->stride) {
		line.x = (const SCALAR *)part->in + at;
		line.grad = (const SCALAR *)part->grad + at;
		line.next_x = line.x + length;
		line.next_grad = line.grad + length;
		TYPED(write_grad)
		(NORM_LAYER, line, (SCALAR)plain, (SCALAR)along, (SCALAR *)part->out + at, length);
	}
}

/*
 * A few rows at a time stay in the cache while each vector of channels goes down them. The last
 * vector may overlap the one before it.
 */
static void TYPED(column_sums)(const struct batch_gradients *part)
{
	const int64_t length = part->length, stride = part->stride;
	SCALAR *weight_grad = (SCALAR *)part->weight_grad, *bias_grad = (SCALAR *)part->bias_grad;

	for (int64_t first = 0; first < part->count; first += COLUMN_ROWS) {
		const int64_t end = min64(first + COLUMN_ROWS, part->count) * stride;

		for (int64_t done = 0; done < length; done += WIDTH) {
			const int64_t at = min64(done, length - WIDTH);
			const SCALAR *x = (const SCALAR *)part->in + at;
			const SCALAR *grad = (const SCALAR *)part->grad + at;
			const VECTOR mean = vload(VECTOR, (const SCALAR *)part->mean + at);
			const MASK fresh = LANE_NUMBERS(MASK) >= vsplat(MASK, done - at);
			VECTOR plain = { 0 }, along = { 0 };

			for (int64_t i = first * stride; i < end; i += stride) {
				__builtin_prefetch(x + i + COLUMN_ROWS * stride);
				__builtin_prefetch(grad + i + COLUMN_ROWS * stride);
				plain += vload(VECTOR, grad + i);
				along = vfma(vload(VECTOR, grad + i), vload(VECTOR, x + i) - mean,
					     along);
			}
			along *= vload(VECTOR, (const SCALAR *)part->scale + at);
			vstore(weight_grad + at,
			       vload(VECTOR, weight_grad + at) + (VECTOR)((MASK)along & fresh));
			vstore(bias_grad + at,
			       vload(VECTOR, bias_grad + at) + (VECTOR)((MASK)plain & fresh));
		}
	}
}

static void TYPED(column_gradient)(const struct batch_gradients *part_in)
{
	const struct batch_gradients part = *part_in;
	const SCALAR share = 1 / (SCALAR)part.total;

	for (int64_t first = 0; first < part.count; first += COLUMN_ROWS) {
		const int64_t end = min64(first + COLUMN_ROWS, part.count) * part.stride;

		for (int64_t done = 0; done < part.length; done += WIDTH) {
			const int64_t at = min64(done, part.length - WIDTH);
			const SCALAR *x = (const SCALAR *)part.in + at;
			const SCALAR *grad = (const SCALAR *)part.grad + at;
			const VECTOR mean = vload(VECTOR, (const SCALAR *)part.mean + at);
			const VECTOR gain = vload(VECTOR, (const SCALAR *)part.gain + at);
			const VECTOR plain = vload(VECTOR, (SCALAR *)part.bias_grad + at) * share;
			const VECTOR slope = vload(VECTOR, (SCALAR *)part.weight_grad + at) *
					     -share *
					     vload(VECTOR, (const SCALAR *)part.scale + at);

			for (int64_t i = first * part.stride; i < end; i += part.stride) {
				__builtin_prefetch(x + i + COLUMN_ROWS * part.stride);
				__builtin_prefetch(grad + i + COLUMN_ROWS * part.stride);
				vstore((SCALAR *)part.out + at + i,
				       vfma(vload(VECTOR, x + i) - mean, slope,
					    vload(VECTOR, grad + i) - plain) *
					       gain);
			}
		}
	}
}
