/* SPDX-License-Identifier: MIT */
/*
 * Encoding GGUF's blocks, on the host. The simple encodings take their scales from a block's
 * extremes, as every GGUF writer does. The others try several scales, and keep the one with the
 * least squared error.
 */
#include <libtensor/access.h>
#include <libtensor/convert.h>
#include <libtensor/view.h>
#include <math.h>
#include <string.h>

#include "ops/encoding/parts.h"
#include "ops/shape/view.h"
#include "stream/open.h"

enum { MAX_GROUPS = MAX_BLOCK_ELEMENTS / 16, TASK_BLOCKS = 64, CHUNK_ELEMENTS = 1 << 22 };

/* A group's elements are approximated by scale * level + offset, where a level is q - zero. */
struct fit {
	float scale, offset;
};

struct block {
	const struct encoding *encoding;
	const float *x;
	uint8_t *bytes;
	uint8_t codes[MAX_BLOCK_ELEMENTS];
	bool overflows; /* A scale is too large for f16. */
};

/* Rounds `value` to f16, stores that as the block's `d` (0) or `m` (1), and returns it. */
static float store_half(struct block *block, int which, float value)
{
	float magnitude = fabsf(value), steps;
	int exponent;
	uint16_t bits;

	if (!(magnitude < 65520)) {
		block->overflows = true;
		return 0;
	}
	exponent = ilogbf(fmaxf(magnitude, 0x1p-14f));
	steps = roundevenf(scalbnf(magnitude, 10 - exponent));
	bits = (signbit(value) ? 0x8000 : 0) + ((exponent + 14) << 10) + (int)steps;
	memcpy(block->bytes + block->encoding->scale_at + sizeof(bits) * which, &bits,
	       sizeof(bits));
	return copysignf(scalbnf(steps, exponent - 10), value);
}

static float inverse(float scale)
{
	return fabsf(scale) > 0x1p-127f ? 1 / scale : 0;
}

/* Rounds a number to a whole one from 0 to `top`. Halves go up. */
static int rounded(float number, int top)
{
	return number <= 0 ? 0 : number < (float)top ? (int)(number + 0.5f) : top;
}

static int top_code(const struct encoding *encoding)
{
	return (1 << (encoding->low.width + encoding->high.width)) - 1;
}

static int nearest_code(const struct encoding *encoding, float level)
{
	const int8_t *levels = encoding->levels;
	int code = 0;

	if (!levels)
		return rounded(level + (float)encoding->zero, top_code(encoding));
	for (int step = 8; step; step /= 2)
		code += 2 * level > (float)(levels[code + step - 1] + levels[code + step]) ? step :
											     0;
	return code;
}

static float level_of(const struct encoding *encoding, int code)
{
	return (float)(encoding->levels ? encoding->levels[code] : code - encoding->zero);
}

static void find_codes(struct block *block, int first, struct fit fit)
{
	float per_level = inverse(fit.scale);

	for (int i = first; i < first + group_length(block->encoding); i++)
		block->codes[i] =
			nearest_code(block->encoding, (block->x[i] - fit.offset) * per_level);
}

/* Returns the first element of the largest magnitude. */
static float extreme_of(const float *x, int count)
{
	float extreme = 0;

	for (int i = 0; i < count; i++)
		extreme = fabsf(x[i]) > fabsf(extreme) ? x[i] : extreme;
	return extreme;
}

/* Returns the fit that puts the least and the greatest element, and `included`, `steps` apart. */
static struct fit span_of(const float *x, int count, float included, float steps)
{
	float low = included, high = x[0];

	for (int i = 0; i < count; i++) {
		low = x[i] < low ? x[i] : low;
		high = x[i] > high ? x[i] : high;
	}
	return (struct fit){ (high - low) / steps, low };
}

/*
 * Takes the codes that `trial` gives a group, and finds the least-squares fit for those codes. That
 * replaces `best` if it explains more of the sum of squares than `*explained`.
 */
static void try_fit(struct block *block, int first, struct fit trial, struct fit *best,
		    double *explained)
{
	const struct encoding *encoding = block->encoding;
	int count = group_length(encoding);
	double x = 0, level = 0, products = 0, squares = 0, spread, scale = 0, offset = 0;

	find_codes(block, first, trial);
	for (int i = first; i < first + count; i++) {
		double own = level_of(encoding, block->codes[i]);

		x += block->x[i];
		level += own;
		products += own * block->x[i];
		squares += own * own;
	}
	spread = count * squares - level * level;
	if (encoding->scaling == SCALING_GROUPS_OFFSET && spread > 0) {
		scale = (count * products - level * x) / spread;
		offset = (x - scale * level) / count;
	}
	/* The format subtracts an offset that cannot be negative. */
	if (offset >= 0) {
		scale = squares > 0 ? products / squares : 0;
		offset = 0;
	}
	if (scale * products + offset * x > *explained) {
		*explained = scale * products + offset * x;
		*best = (struct fit){ (float)scale, (float)offset };
	}
}

/* The trials put the group's extremes a little inside and a little outside the codes' range. */
static struct fit search(struct block *block, int first)
{
	const struct encoding *encoding = block->encoding;
	int count = group_length(encoding), top = top_code(encoding);
	float extreme = extreme_of(block->x + first, count);
	struct fit best = { 0 }, span = span_of(block->x + first, count, 0, 1);
	double explained = 0;

	if (encoding->scaling == SCALING_GROUPS_OFFSET && span.scale == 0)
		return span;
	for (int trial = -5; trial <= 5; trial++) {
		float reach = 1 + 0.2f * (float)trial / (float)top;

		if (encoding->scaling == SCALING_GROUPS_OFFSET) {
			try_fit(block, first,
				(struct fit){ span.scale / ((float)top * reach), span.offset },
				&best, &explained);
			continue;
		}
		for (int end = 0; end <= top; end += top)
			try_fit(block, first,
				(struct fit){ extreme /
					      (level_of(encoding, end) * (2 * reach - 1)) },
				&best, &explained);
	}
	return best;
}

static void encode_symmetric(struct block *block)
{
	const struct encoding *encoding = block->encoding;
	float extreme = extreme_of(block->x, encoding->elements), scale, per_level;

	if (encoding->levels) {
		find_codes(block, 0, (struct fit){ store_half(block, 0, search(block, 0).scale) });
		return;
	}
	scale = encoding->is_signed ? fabsf(extreme) / INT8_MAX : extreme / (float)-encoding->zero;
	store_half(block, 0, scale);
	per_level = inverse(scale);
	for (int i = 0; i < encoding->elements; i++) {
		float level = block->x[i] * per_level;

		block->codes[i] = encoding->is_signed ?
					  (int)roundf(level) :
					  min64((int)(level + ((float)encoding->zero + 0.5f)),
						top_code(encoding));
	}
}

static void encode_with_offset(struct block *block)
{
	struct fit fit = span_of(block->x, block->encoding->elements, block->x[0],
				 (float)top_code(block->encoding));

	store_half(block, 0, fit.scale);
	store_half(block, 1, fit.offset);
	if (!block->overflows)
		find_codes(block, 0, fit);
}

static void encode_symmetric_groups(struct block *block)
{
	int length = group_length(block->encoding), groups = block->encoding->elements / length;
	float scales[MAX_GROUPS] = { 0 }, d;

	for (int g = 0; g < groups; g++)
		scales[g] = search(block, g * length).scale;
	d = store_half(block, 0, extreme_of(scales, groups) / INT8_MIN);
	for (int g = 0; g < groups; g++) {
		int s = rounded(scales[g] * inverse(d) - INT8_MIN, UINT8_MAX) + INT8_MIN;

		block->bytes[block->encoding->group_scales_at + g] = s;
		find_codes(block, g * length, (struct fit){ d * (float)s });
	}
}

static void encode_groups_with_offsets(struct block *block)
{
	enum { GROUPS = 8, TOP = 63 };
	uint8_t *bytes = block->bytes + block->encoding->group_scales_at;
	int length = group_length(block->encoding);
	float numbers[2][GROUPS];

	for (int g = 0; g < GROUPS; g++) {
		struct fit fit = search(block, g * length);

		numbers[0][g] = fit.scale;
		numbers[1][g] = -fit.offset;
	}
	for (int which = 0; which < 2; which++) {
		float unit = store_half(block, which, extreme_of(numbers[which], GROUPS) / TOP);

		for (int g = 0; g < GROUPS; g++) {
			int bits = rounded(numbers[which][g] * inverse(unit), TOP);

			numbers[which][g] = unit * (float)bits;
			bytes[4 * which + g % 4] |= g < 4 ? bits : bits >> 4 << 6;
			bytes[8 + g % 4] |= g < 4 ? 0 : (bits & 15) << 4 * which;
		}
	}
	for (int g = 0; g < GROUPS; g++)
		find_codes(block, g * length, (struct fit){ numbers[0][g], -numbers[1][g] });
}

/* Stores the codes' bits from `lowest` up. */
static void store_field(struct block *block, struct bit_field field, int lowest)
{
	const uint8_t *code = block->codes, *end = code + block->encoding->elements;

	for (uint8_t *run = block->bytes + field.at; field.width && code < end; run += field.run)
		for (int shift = 0; shift < 8; shift += field.width)
			for (int i = 0; i < field.run; i++)
				run[i] |= (*code++ >> lowest & ((1 << field.width) - 1)) << shift;
}

struct job {
	const struct encoding *encoding;
	const float *x;
	uint8_t *bytes;
	int64_t blocks;
	atomic_bool overflows;
};

static void encode_task(void *context, int64_t task, int worker)
{
	static void (*const encoders[])(struct block * block) = {
		[SCALING_SYMMETRIC] = encode_symmetric,
		[SCALING_OFFSET] = encode_with_offset,
		[SCALING_GROUPS_SYMMETRIC] = encode_symmetric_groups,
		[SCALING_GROUPS_OFFSET] = encode_groups_with_offsets,
	};
	struct job *job = context;
	const struct encoding *encoding = job->encoding;

	for (int64_t i = task * TASK_BLOCKS; i < min64((task + 1) * TASK_BLOCKS, job->blocks);
	     i++) {
		struct block block = { encoding, job->x + i * encoding->elements,
				       job->bytes + i * encoding->bytes };

		memset(block.bytes, 0, encoding->bytes);
		encoders[encoding->scaling](&block);
		store_field(&block, encoding->low, 0);
		store_field(&block, encoding->high, encoding->low.width);
		if (block.overflows)
			job->overflows = true;
	}
}

/* Takes a few rows at a time, so that a large weight is never copied whole. */
static lt_status encode_rows(const char *op, const lt_tensor *rows, struct job *job)
{
	const struct encoding *encoding = job->encoding;
	int64_t count = rows->view->shape.dims[0], length = rows->view->shape.dims[1];
	int64_t step = min64(ceil_div(CHUNK_ELEMENTS, length), count);
	struct device *host = cpu_device(ANY_NODE);

	job->x = lt_mutable_data(new_exactly_on(host, &LT_SHAPE(step, length), LT_F32, NULL));
	for (int64_t row = 0; job->x && job->bytes && row < count; row += step) {
		size_t elements = step * length;

		TRY(lt_copy_out(lt_slice(rows, 0, row, row + step, 1), LT_F32, (float *)job->x,
				&elements));
		job->blocks = (int64_t)elements / encoding->elements;
		host->backend->parallel_for(ANY_NODE, ceil_div(job->blocks, TASK_BLOCKS),
					    encode_task, job);
		job->bytes += job->blocks * encoding->bytes;
	}
	if (job->overflows)
		return fail(LT_ERR_ARGUMENT, op,
			    "`x` has values too large for the f16 scales of %s", encoding->name);
	return job->x && job->bytes ? LT_OK : failed();
}

lt_tensor *gguf_values(const char *op, const lt_tensor *x, const struct encoding *encoding)
{
	lt_shape shape = values_shape(encoding, &x->view->shape);
	int64_t length = row_length(&x->view->shape);
	struct device *device = device_of(x);
	lt_tensor *values, *rows;

	if (is_fake(device) || !shape_numel(&shape))
		return new_exactly_on(device, &shape, LT_U8, NULL);
	values = new_exactly_on(host_for(device), &shape, LT_U8, NULL);
	rows = reshape(op, x, &LT_SHAPE(view_numel(x->view) / length, length));
	if (!values || !rows ||
	    encode_rows(op, rows, &(struct job){ encoding, .bytes = lt_mutable_data(values) }))
		return NULL;
	return lt_to_device(values, device->name);
}
