/* SPDX-License-Identifier: MIT */
/* Shapes, dtypes and weak scalars. */
#include "support.h"

static lt_tensor *one(lt_dtype dtype)
{
	return lt_ones(LT_SHAPE(1), dtype, NULL);
}

TEST(dtypes_promote_as_the_array_api_and_pytorch_say)
{
	static const lt_dtype cases[][3] = {
		{ LT_BOOL, LT_U16, LT_U16 }, { LT_U8, LT_I8, LT_I16 },
		{ LT_U8, LT_I16, LT_I16 },   { LT_U16, LT_I8, LT_I32 },
		{ LT_U32, LT_I32, LT_I64 },  { LT_U8, LT_U64, LT_U64 },
		{ LT_I64, LT_F16, LT_F16 },  { LT_F16, LT_BF16, LT_F32 },
		{ LT_BF16, LT_F64, LT_F64 }, { LT_U64, LT_I8, LT_NO_DTYPE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(lt_promote(cases[i][0], cases[i][1]), cases[i][2]);
		assert_int_equal(lt_promote(cases[i][1], cases[i][0]), cases[i][2]);
		assert_int_equal(lt_dtype_of(lt_add(one(cases[i][0]), one(cases[i][1]))),
				 cases[i][2]);
	}
	assert_refused(lt_empty(LT_SHAPE(1), 99, NULL), LT_ERR_DTYPE, "99 is not a dtype");
}

TEST(weak_scalars_widen_only_across_kinds)
{
	assert_int_equal(lt_dtype_of(lt_add(one(LT_F16), lt_float(0.5))), LT_F16);
	assert_int_equal(lt_dtype_of(lt_add(lt_int(1), one(LT_U8))), LT_U8);
	assert_int_equal(lt_dtype_of(lt_add(one(LT_I64), lt_float(0.5))), LT_F32);
	assert_int_equal(lt_dtype_of(lt_add(one(LT_BOOL), lt_int(1))), LT_I64);

	assert_int_equal(lt_dtype_of(lt_add(one(LT_F32), lt_cast(lt_float(1), LT_F64))), LT_F64);
	assert_values(lt_add(one(LT_F64), lt_float(0.1)), 1.1);
	assert_values(lt_sub(lt_int(5), one(LT_I8)), 4);
	/* 70000 is past f16's range, and the product is not. */
	assert_values(lt_mul(TENSOR(LT_F16, LT_SHAPE(1), 0.5), lt_float(70000)), 35008);
	assert_values(lt_eq(TENSOR(LT_F16, LT_SHAPE(1), 0.1), lt_float(0.1)), 1);
}

TEST(an_integer_that_does_not_fit_is_refused_but_compares)
{
	lt_tensor *bytes = TENSOR(LT_U8, LT_SHAPE(2), 44, 255);

	assert_refused(lt_add(bytes, lt_int(300)), LT_ERR_DTYPE, "300 does not fit u8");
	assert_refused(lt_full(lt_int(-129), LT_SHAPE(1), LT_I8, NULL), LT_ERR_DTYPE,
		       "-129 does not fit i8");
	assert_values(lt_full(lt_int(-128), LT_SHAPE(1), LT_I8, NULL), -128);
	assert_refused(lt_linear(bytes, lt_unsqueeze(bytes, LT_AXES(0)),
				 lt_expand(lt_int(300), LT_SHAPE(1))),
		       LT_ERR_DTYPE, "300 does not fit");
	assert_values(lt_eq(bytes, lt_int(300)), 0, 0);
	assert_values(lt_lt(bytes, lt_int(256)), 1, 1);
	assert_values(lt_lt(lt_int(-1), lt_cast(bytes, LT_U64)), 1, 1);
	assert_values(lt_div(bytes, lt_int(512)), 44.0 / 512, 255.0 / 512);
	assert_values(lt_add(one(LT_U64), lt_uint(UINT64_MAX)), 0);
}

TEST(bool_arithmetic_is_logic)
{
	lt_tensor *a = TENSOR(LT_BOOL, LT_SHAPE(3), 0, 1, 1),
		  *b = TENSOR(LT_BOOL, LT_SHAPE(3), 0, 0, 1);

	assert_values(lt_add(a, b), 0, 1, 1);
	assert_values(lt_mul(a, b), 0, 0, 1);
	assert_values(lt_neg(a), 1, 0, 0);
	assert_values(lt_sum(a, LT_ALL_AXES, false), 2);
	assert_refused(lt_sub(a, b), LT_ERR_DTYPE, "not defined for bool");
}

TEST(a_target_keeps_its_shape_and_kind)
{
	lt_tensor *row = lt_ones(LT_SHAPE(3), LT_I32, NULL);

	assert_fails(lt_add_(row, lt_ones(LT_SHAPE(2, 3), LT_I32, NULL)), LT_ERR_SHAPE, "[2, 3]");
	assert_fails(lt_div_(row, row), LT_ERR_DTYPE, "the result is f32");
	assert_fails(lt_add_(lt_int(1), lt_int(1)), LT_ERR_STATE, "weak scalar");
	assert_ok(lt_add_(row, one(LT_I64)));
	assert_values(row, 2, 2, 2);
}

TEST(shapes_broadcast_and_multiply)
{
	int64_t strides[3];
	lt_shape shape;

	assert_ok(lt_shape_broadcast(LT_SHAPE(5, 1, 0), LT_SHAPE(4, 1), &shape));
	assert_true(lt_shape_equal(shape, LT_SHAPE(5, 4, 0)));
	assert_ok(lt_shape_broadcast(LT_SHAPE(3, 1), LT_SHAPE(2, 1, 0), &shape));
	assert_true(lt_shape_equal(shape, LT_SHAPE(2, 3, 0)));
	assert_fails(lt_shape_broadcast(LT_SHAPE(2, 3), LT_SHAPE(2), &shape), LT_ERR_SHAPE,
		     "3 != 2");
	assert_ok(lt_shape_matmul(LT_SHAPE(7, 1, 2, 3), LT_SHAPE(5, 3, 4), &shape));
	assert_true(lt_shape_equal(shape, LT_SHAPE(7, 5, 2, 4)));
	assert_ok(lt_shape_matmul(LT_SHAPE(3), LT_SHAPE(5, 3, 4), &shape));
	assert_true(lt_shape_equal(shape, LT_SHAPE(5, 4)));
	assert_ok(lt_shape_matmul(LT_SHAPE(3), LT_SHAPE(3), &shape));
	assert_true(lt_shape_equal(shape, LT_SHAPE_0D));
	assert_fails(lt_shape_matmul(LT_SHAPE(7, 2, 3), LT_SHAPE(5, 3, 4), &shape), LT_ERR_SHAPE,
		     "7 != 5");
	assert_ok(lt_shape_strides(LT_SHAPE(2, 3, 4), strides));
	assert_memory_equal(strides, ((int64_t[]){ 12, 4, 1 }), sizeof(strides));
	assert_int_equal(lt_shape_numel(LT_SHAPE_0D), 1);
	assert_int_equal(lt_shape_numel(LT_SHAPE(2, 3, 4)), 24);
}

TEST(sizes_past_the_limits_are_refused)
{
	lt_tensor *tall = lt_expand(one(LT_U8), LT_SHAPE(1L << 40, 1));

	assert_fails(lt_shape_validate((lt_shape){ .ndim = 17 }), LT_ERR_LIMIT, "rank 17");
	assert_fails(lt_shape_validate(LT_SHAPE(1L << 40, 1L << 40)), LT_ERR_LIMIT, "2^59");
	assert_fails(lt_shape_validate(LT_SHAPE(2, -3)), LT_ERR_SHAPE, "negative");
	assert_fails(lt_shape_validate(LT_SHAPE(1L << 32, 0, 1L << 32)), LT_ERR_LIMIT, "2^59");
	assert_refused(lt_add(tall, lt_transpose(tall, 0, 1)), LT_ERR_LIMIT, "2^59");
	assert_refused(
		lt_unsqueeze(tall, LT_AXES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14)),
		LT_ERR_LIMIT, "rank 16");
}

TEST(weak_scalars_alone_make_a_weak_scalar)
{
	assert_values(lt_mul(one(LT_F64), lt_sqrt(lt_int(2))), 1.4142135623730951);
	assert_values(lt_mul(one(LT_F64), lt_neg(lt_float(1e300))), -1e300);
	assert_same(lt_mul(one(LT_F16), lt_neg(lt_float(0.5))), TENSOR(LT_F16, LT_SHAPE(1), -0.5));
	assert_values(lt_lt(lt_expand(lt_int(1), LT_SHAPE(2)), lt_int(2)), 1, 1);
}
