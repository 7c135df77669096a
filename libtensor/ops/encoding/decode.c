/* SPDX-License-Identifier: MIT */
/* Decoding, in terms of other ops, so that it runs on every device and in graphs. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/join.h>
#include <libtensor/view.h>
#include <math.h>
#include <string.h>

#include "lower/map.h"
#include "ops/data/range.h"
#include "ops/encoding/parts.h"
#include "ops/index/index.h"
#include "ops/shape/view.h"

/* These add a constant to a map named `map`. */
#define INTEGER(number) map_cast(map_u64(&map, number), LT_U32)
#define REAL(number) map_real(&map, number, LT_F32)

static lt_tensor *bytes_at(const lt_tensor *blocks, int64_t at, int64_t count)
{
	return lt_slice(blocks, 1, at, at + count, 1);
}

/* Returns a field of the blocks [count, bytes] as u8 [count, elements]. */
static lt_tensor *field_of(const char *op, const lt_tensor *blocks, struct bit_field field,
			   int64_t elements)
{
	int64_t per_byte = 8 / field.width, bytes = elements / per_byte;
	lt_tensor *runs, *shifts;

	if (!blocks || per_byte == 1)
		return bytes_at(blocks, field.at, bytes);
	runs = reshape(op, bytes_at(blocks, field.at, bytes),
		       &LT_SHAPE(blocks->view->shape.dims[0], bytes / field.run, 1, field.run));
	shifts = lt_cast(iota(op, device_of(blocks), per_byte, field.width), LT_U8);
	runs = lt_right_shift(runs, lt_unsqueeze(shifts, LT_AXES(1)));
	return lt_flatten(lt_bitwise_and(runs, lt_int((1 << field.width) - 1)), 1, 3);
}

/* The 16 levels fit in two 64-bit constants, so a shift can look one up. */
static lt_tensor *levels_of(const char *op, const lt_tensor *codes, const int8_t *levels)
{
	uint64_t halves[2];
	struct reg code, half;
	struct map map;

	if (!codes)
		return NULL;
	memcpy(halves, levels, sizeof(halves));
	map_start(&map, op);
	code = map_load(&map, codes->view, LT_U64);
	half = WHERE(BITWISE_AND(code, map_u64(&map, 8)), map_u64(&map, halves[1]),
		     map_u64(&map, halves[0]));
	return map_into(
		new_result_like(device_of(codes), codes->view, LT_I8),
		RIGHT_SHIFT(half, MUL(BITWISE_AND(code, map_u64(&map, 7)), map_u64(&map, 8))));
}

/* Returns q - zero for each element of the blocks, as i8 or u8. */
static lt_tensor *integers_of(const char *op, const lt_tensor *blocks,
			      const struct encoding *encoding, int64_t elements)
{
	lt_tensor *codes = field_of(op, blocks, encoding->low, elements);

	if (encoding->high.width)
		codes = lt_bitwise_or(codes,
				      lt_left_shift(field_of(op, blocks, encoding->high, elements),
						    lt_int(encoding->low.width)));
	if (encoding->levels)
		return levels_of(op, codes, encoding->levels);
	if (encoding->is_signed)
		codes = lt_bitwise_xor(codes, lt_int(encoding->zero));
	return encoding->zero ? lt_cast(lt_sub(codes, lt_int(encoding->zero)), LT_I8) : codes;
}

/* Returns each block's `d` (0) or `m` (1), as f32 [count, 1], from bytes of any alignment. */
static lt_tensor *half_of(const char *op, const lt_tensor *blocks, const struct encoding *encoding,
			  int which)
{
	lt_tensor *low = bytes_at(blocks, encoding->scale_at + 2 * which, 1);
	lt_tensor *high = bytes_at(blocks, encoding->scale_at + 2 * which + 1, 1);
	struct reg top, exponent, fraction, magnitude;
	struct map map;

	if (!low || !high)
		return NULL;
	map_start(&map, op);
	top = map_load(&map, high->view, LT_U32);
	exponent = BITWISE_AND(RIGHT_SHIFT(top, INTEGER(2)), INTEGER(31));
	fraction = ADD(MUL(BITWISE_AND(top, INTEGER(3)), INTEGER(256)),
		       map_load(&map, low->view, LT_U32));
	magnitude = map_cast(ADD(fraction, WHERE(exponent, INTEGER(1024), fraction)), LT_F32);
	magnitude = MUL(MUL(magnitude, REAL(0x1p-25)),
			map_cast(LEFT_SHIFT(INTEGER(1), exponent), LT_F32));
	magnitude = WHERE(map_cast(BITWISE_XOR(exponent, INTEGER(31)), LT_F32), magnitude,
			  WHERE(map_cast(fraction, LT_F32), REAL(NAN), REAL(INFINITY)));
	return map_into(
		new_result(device_of(low), &low->view->shape, LT_F32, NULL),
		WHERE(map_cast(BITWISE_AND(top, INTEGER(128)), LT_F32), NEG(magnitude), magnitude));
}

/* Returns the groups' six-bit `s` (0) or `t` (1), as u8 [count, 8]. */
static lt_tensor *six_bits_of(const char *op, const lt_tensor *blocks,
			      const struct encoding *encoding, int which)
{
	int at = encoding->group_scales_at;
	lt_tensor *first = bytes_at(blocks, at + 4 * which, 4);
	lt_tensor *low = field_of(op, blocks, (struct bit_field){ at + 8, 4, 4 }, 8);
	lt_tensor *parts[] = {
		lt_bitwise_and(first, lt_int(63)),
		lt_bitwise_or(bytes_at(low, 4L * which, 4),
			      lt_left_shift(lt_right_shift(first, lt_int(6)), lt_int(4))),
	};

	return lt_cat(parts, ARRAY_SIZE(parts), 1);
}

/* Returns (integers - zero_point) * scale + offset, in f32. Either addend may be LT_NONE. */
static lt_tensor *scaled(const char *op, const lt_tensor *integers, const lt_tensor *zero_point,
			 const lt_tensor *scale, const lt_tensor *offset)
{
	struct reg number;
	struct map map;

	if (!integers || !zero_point || !scale || !offset)
		return NULL;
	map_start(&map, op);
	number = map_load(&map, integers->view, LT_F32);
	if (zero_point != LT_NONE)
		number = SUB(number, map_load(&map, zero_point->view, LT_F32));
	number = MUL(number, map_load(&map, scale->view, LT_F32));
	if (offset != LT_NONE)
		number = ADD(number, map_load(&map, offset->view, LT_F32));
	return map_into(new_result_like(device_of(integers), integers->view, LT_F32), number);
}

static lt_tensor *decode_gguf(const char *op, const lt_tensor *values, const lt_shape *shape,
			      const struct encoding *encoding)
{
	lt_tensor *blocks = reshape(
		op, values, &LT_SHAPE(shape_numel(shape) / encoding->elements, encoding->bytes));
	lt_tensor *scale = half_of(op, blocks, encoding, 0), *offset = LT_NONE, *groups;

	if (encoding->scaling == SCALING_OFFSET) {
		offset = half_of(op, blocks, encoding, 1);
	} else if (encoding->scaling == SCALING_GROUPS_SYMMETRIC) {
		groups = bytes_at(blocks, encoding->group_scales_at,
				  encoding->elements / group_length(encoding));
		scale = lt_mul(scale, lt_cast(groups, LT_I8));
	} else if (encoding->scaling == SCALING_GROUPS_OFFSET) {
		scale = lt_mul(scale, six_bits_of(op, blocks, encoding, 0));
		offset = lt_mul(lt_neg(half_of(op, blocks, encoding, 1)),
				six_bits_of(op, blocks, encoding, 1));
	}
	groups = in_blocks(op, integers_of(op, blocks, encoding, encoding->elements),
			   group_length(encoding));
	return reshape(op,
		       scaled(op, groups, LT_NONE, in_blocks(op, scale, 1),
			      offset == LT_NONE ? LT_NONE : in_blocks(op, offset, 1)),
		       shape);
}

static lt_tensor *decode_affine(const char *op, const lt_tensor *values, const lt_shape *shape,
				const struct quantization *parts)
{
	const struct encoding *encoding = &encodings[parts->encoding];
	int64_t length = row_length(shape), block = min64(parts->block, max64(length, 1));

	if (code_bits(encoding) < 8) {
		lt_tensor *rows = lt_squeeze(in_blocks(op, values, 1), LT_AXES(2));

		values = integers_of(op, rows, encoding, round_up(length, 2));
		values = reshape(op, lt_slice(values, 1, 0, length, 1), shape);
	}
	if (!block)
		return scaled(op, values, parts->zero_point, parts->scale, LT_NONE);
	return from_blocks(op,
			   scaled(op, in_blocks(op, values, block),
				  in_blocks(op, parts->zero_point, 1),
				  in_blocks(op, parts->scale, 1), LT_NONE),
			   shape);
}

lt_tensor *decoded(const char *op, const lt_tensor *x, const lt_tensor *index)
{
	struct quantization parts = *quantization_of(x);
	const struct encoding *encoding = &encodings[parts.encoding];
	lt_tensor *values = unpacked_values(op, x, index);
	lt_shape shape = x->view->shape;

	if (!values || encoding->scaling == SCALING_NONE)
		return values;
	if (index)
		shape.dims[0] = view_numel(index->view);
	if (has_scales_inside(encoding))
		return decode_gguf(op, values, &shape, encoding);
	if (index && parts.scale->view->shape.ndim == shape.ndim) {
		parts.scale = take(op, parts.scale, 0, index, false);
		parts.zero_point = take(op, parts.zero_point, 0, index, false);
	}
	return decode_affine(op, values, &shape, &parts);
}
