/* SPDX-License-Identifier: MIT */
/* Gathering and scattering. */
#include "compare.h"
#include "lists.h"

typedef lt_tensor *picker(const lt_tensor *x, int axis, const lt_tensor *index);

struct picking {
	picker *pick;
	lt_tensor *x, *index;
	int axis;
};

static struct picking random_picking(int round, lt_dtype dtype)
{
	lt_shape shape = round % 10 ? random_shape(1, 4, 1, 6) : random_large_shape(60000);
	struct picking picking = { random_int(0, 1) ? lt_take : lt_gather,
				   random_layout(random_tensor(shape, dtype)) };
	int64_t extent, *values;

	picking.axis = (int)random_int(0, shape.ndim - 1);
	extent = shape.dims[picking.axis];
	if (picking.pick == lt_take) {
		shape = random_int(0, 1) ? LT_SHAPE(random_int(0, 2 * extent)) :
					   random_shape(0, 2, 1, 2);
	} else {
		shape = random_narrowing(shape);
		shape.dims[picking.axis] = random_int(0, 2 * extent);
	}
	picking.index = lt_empty(shape, LT_I64, NULL);
	values = lt_mutable_data(picking.index);
	for (int64_t i = lt_shape_numel(shape) - 1; i >= 0; i--)
		values[i] = random_int(-extent, extent - 1);
	picking.index = random_layout(lt_cast(picking.index, random_int(0, 1) ? LT_I32 : LT_I64));
	return picking;
}

TEST(picked_elements_match_the_reference)
{
	FOR_ROUNDS(round, 500) {
		struct picking p = random_picking(round, random_dtype());

		assert_same(p.pick(p.x, p.axis, p.index),
			    p.pick(on_reference(p.x), p.axis, on_reference(p.index)));
	}
}

static lt_tensor *gradient_on(const char *device, struct picking p, const lt_tensor *grad)
{
	lt_tensor *x = as_leaf(lt_detach(lt_to_device(p.x, device)));

	assert_ok(lt_backward_from(p.pick(x, p.axis, lt_to_device(p.index, device)),
				   lt_to_device(grad, device), NULL));
	return lt_grad(x);
}

TEST(gradients_match_the_reference_and_are_the_same_in_every_layout)
{
	FOR_ROUNDS(round, 300) {
		lt_dtype dtype = random_float_dtype();
		struct picking p = random_picking(round, dtype);
		lt_shape shape = lt_shape_of(p.pick(p.x, p.axis, p.index));
		lt_tensor *whole = random_layout(lt_cast(random_tensor(shape, LT_I8), dtype));
		lt_tensor *inexact = random_tensor(shape, dtype);

		assert_same(gradient_on(tested_device(), p, whole),
			    gradient_on("reference", p, whole));
		assert_same_bits(gradient_on(tested_device(), p, random_layout(inexact)),
				 gradient_on(tested_device(), p, inexact));
	}
}

TEST(repeated_indices_add_in_order)
{
	struct picking p = { lt_take, lt_zeros(LT_SHAPE(2), LT_F32, NULL),
			     TENSOR(LT_I64, LT_SHAPE(5), 0, 0, 1, 0, 0), 0 };

	assert_values(
		gradient_on(tested_device(), p, TENSOR(LT_F32, LT_SHAPE(5), 1e8, 1, 5, -1e8, 2)), 2,
		5);
}

TEST(first_bad_index_in_row_major_order_is_reported)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(2, 3), LT_F32, NULL);
	lt_tensor *index = lt_transpose(TENSOR(LT_I64, LT_SHAPE(2, 2), 0, 77, 55, 0), 0, 1);

	assert_refused(lt_gather(x, 1, index), LT_ERR_INDEX, "55");
	assert_refused(lt_take(x, 1, TENSOR(LT_I32, LT_SHAPE(2), -3, -4)), LT_ERR_INDEX, "-4");
	assert_refused(lt_take(x, 1, TENSOR(LT_I64, LT_SHAPE(1), 3)), LT_ERR_INDEX, "index 3");
	assert_refused(lt_take(x, 0, TENSOR(LT_I64, LT_SHAPE(1), -0x1p63)), LT_ERR_INDEX,
		       "-9223372036854775808");
	assert_refused(lt_take(lt_slice(x, 0, 0, 0, 1), 0, TENSOR(LT_I64, LT_SHAPE(1), 0)),
		       LT_ERR_INDEX, "take: index 0");
}

/* Small whole numbers add without rounding. */
TEST(scattered_elements_match_the_reference)
{
	FOR_ROUNDS(round, 200) {
		lt_dtype dtype = random_dtype();
		struct picking p = random_picking(round, is_float(dtype) ? LT_I8 : dtype);
		__typeof__(lt_scatter) *scatter = random_int(0, 1) ? lt_scatter : lt_scatter_add;
		lt_tensor *x = random_layout(lt_cast(p.x, dtype)), *source, *expected;

		if (p.pick == lt_take) {
			lt_shape line = lt_shape_of(x), shape = line;

			for (int axis = 0; axis < line.ndim; axis++)
				line.dims[axis] = 1;
			line.dims[p.axis] = shape.dims[p.axis] = lt_numel(p.index);
			p.index = lt_expand(lt_reshape(p.index, line), shape);
		}
		source = random_tensor(round % 7 ? lt_shape_of(p.index) : LT_SHAPE_0D,
				       lt_dtype_of(p.x));
		source = random_layout(lt_cast(source, dtype));
		expected = scatter(on_reference(x), p.axis, on_reference(p.index),
				   on_reference(source));
		assert_same(scatter(x, p.axis, p.index, source), expected);
		assert_ok((scatter == lt_scatter ? lt_scatter_ : lt_scatter_add_)(x, p.axis,
										  p.index, source));
		assert_same(x, expected);
	}
}

TEST(scatters_by_hand)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3)), *index = TENSOR(LT_I32, LT_SHAPE(1, 3), -1, 0, 2);
	lt_tensor *source = lt_mul(lt_flip(x, LT_AXES(0)), lt_int(10));

	assert_values(lt_scatter(x, 1, index, source), 40, 1, 50, 3, 4, 5);
	assert_values(lt_scatter_add(x, 1, index, source), 40, 1, 82, 3, 4, 5);
	assert_fails(lt_scatter_(x, 0, index, lt_int(9)), LT_ERR_INDEX, "scatter_: index 2");
	assert_values(x, 0, 1, 2, 3, 4, 5);
	assert_refused(lt_scatter(x, 1, index, INDICES(1, 2, 3)), LT_ERR_SHAPE, "does not cover");
	assert_refused(lt_scatter(counting(LT_SHAPE(0)), 0, INDICES(0), lt_int(1)), LT_ERR_INDEX,
		       "index 0");
}

TEST(rows_are_embedded_and_lines_taken_along_an_axis)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3));

	assert_same(lt_embedding(TENSOR(LT_I32, LT_SHAPE(1, 1), 1), x, NULL),
		    TENSOR(LT_I32, LT_SHAPE(1, 1, 3), 3, 4, 5));
	assert_values(lt_take_along_axis(x, 1, TENSOR(LT_I64, LT_SHAPE(1, 2), -1, 0)), 2, 0, 5, 3);
	assert_refused(lt_embedding(INDICES(-1), x, NULL), LT_ERR_INDEX, "embedding: index -1");
	assert_refused(lt_embedding(INDICES(0), x, LT_EMBEDDING(.padding_index = 1)),
		       LT_ERR_ARGUMENT, "`has_padding_index`");
	assert_refused(lt_embedding(INDICES(0), x,
				    LT_EMBEDDING(.has_padding_index = true, .padding_index = 2)),
		       LT_ERR_INDEX, "index 2");
	assert_refused(lt_take_along_axis(x, 0, counting(LT_SHAPE(1, 2))), LT_ERR_SHAPE,
		       "does not fit");
}

TEST(long_masks_of_any_density_select_as_the_reference_does)
{
	FOR_ROUNDS(round, 40) {
		lt_shape shape = random_large_shape(round % 4 ? 500 : 70000);
		lt_tensor *x = random_tensor(shape, random_dtype());
		lt_tensor *mask = lt_lt(random_tensor(shape, LT_U8),
					lt_int((int[]){ 0, 2, 128, 254, 255 }[round % 5]));

		if (round % 3 == 0) {
			x = random_layout(x);
			mask = random_layout(mask);
		}
		assert_same(lt_masked_select(x, mask),
			    lt_masked_select(on_reference(x), on_reference(mask)));
		assert_same(lt_index(x, ENTRIES(LT_BY(mask))), lt_masked_select(x, mask));
		assert_same(lt_nonzero(mask), lt_nonzero(on_reference(mask)));
	}
}

/* Sums of floats show the order of the additions to one place. */
TEST(many_short_rows_are_gathered_and_scattered_in_order)
{
	FOR_ROUNDS(round, 24) {
		lt_shape shape = LT_SHAPE(random_int(500, 3000), random_int(2, 9));
		int axis = round % 2;
		lt_tensor *x = random_tensor(shape, LT_F32), *source = random_tensor(shape, LT_F32);
		lt_tensor *index = random_tensor(random_narrowing(shape), LT_I32);
		lt_tensor *operands[3];

		index = lt_expand(lt_fmod(index, lt_int(shape.dims[axis])), shape);
		for (int i = 0; i < 3; i++)
			operands[i] = on_reference((lt_tensor *[]){ x, index, source }[i]);
		assert_same(lt_gather(x, axis, index), lt_gather(operands[0], axis, operands[1]));
		assert_same(lt_scatter(x, axis, index, source),
			    lt_scatter(operands[0], axis, operands[1], operands[2]));
		assert_same(lt_scatter_add(x, axis, index, source),
			    lt_scatter_add(operands[0], axis, operands[1], operands[2]));
	}
}

TEST(a_long_row_is_added_to_its_last_term)
{
	for (int64_t length = 70000; length < 70002; length++) {
		lt_tensor *x = random_tensor(LT_SHAPE(50), LT_I32);
		lt_tensor *source = random_tensor(LT_SHAPE(length), LT_I32);
		lt_tensor *index = lt_cast(lt_fmod(source, lt_int(50)), LT_I64);

		assert_same(lt_scatter_add(x, 0, index, source),
			    lt_scatter_add(on_reference(x), 0, on_reference(index),
					   on_reference(source)));
	}
}

TEST(of_bad_indices_in_several_threads_the_first_is_reported)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(10), LT_F32, NULL);
	lt_tensor *index = lt_zeros(LT_SHAPE(200000), LT_I64, NULL);

	assert_ok(lt_copy_(lt_slice(index, 0, 99000, 99001, 1), lt_int(-11)));
	assert_ok(lt_copy_(lt_slice(index, 0, 100000, 200000, 1), lt_int(12)));
	assert_refused(lt_gather(x, 0, index), LT_ERR_INDEX, "index -11 is");
	assert_fails(lt_scatter_add_(x, 0, index, lt_int(1)), LT_ERR_INDEX, "index -11 is");
	assert_values(lt_sum(x, LT_ALL_AXES, false), 0);
}
