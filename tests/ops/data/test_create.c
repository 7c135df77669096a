/* SPDX-License-Identifier: MIT */
/* Ranges, diagonals and likenesses; what a tensor says of itself; single elements. */
#include <float.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lists.h"

static uint64_t bits_at(const lt_tensor *vector, int64_t position)
{
	uint64_t bits = 0;

	assert_ok(lt_get_element(vector, LT_SHAPE(position), LT_U64, &bits));
	return bits;
}

static lt_tensor *integers(int64_t start, int64_t end, int64_t step, lt_dtype dtype)
{
	return lt_arange(lt_int(start), lt_int(end), lt_int(step), dtype, NULL);
}

TEST(a_likeness_has_the_shape_and_by_default_the_dtype_and_device)
{
	lt_tensor *x = lt_to_device(lt_t(counting(LT_SHAPE(2, 1))), "reference");

	assert_same(lt_zeros_like(x, LT_NO_DTYPE, NULL), TENSOR(LT_I32, LT_SHAPE(1, 2), 0, 0));
	assert_same(lt_ones_like(x, LT_F16, NULL), TENSOR(LT_F16, LT_SHAPE(1, 2), 1, 1));
	assert_values(lt_full_like(lt_int(7), x, LT_NO_DTYPE, NULL), 7, 7);
	assert_string_equal(lt_device_of(lt_empty_like(x, LT_U8, NULL)), "reference");
	assert_true(lt_is_fake(lt_ones_like(x, LT_U8, LT_PLACE(.device = "fake"))));
	assert_refused(lt_full_like(lt_int(300), x, LT_U8, NULL), LT_ERR_DTYPE, "full_like: 300");
	assert_refused(lt_zeros_like(x, (lt_dtype)99, NULL), LT_ERR_DTYPE,
		       "zeros_like: 99 is not a dtype");
}

TEST(a_range_stops_before_its_end)
{
	assert_same(integers(2, 9, 3, LT_NO_DTYPE), INDICES(2, 5, 8));
	assert_values(integers(2, -4, -3, LT_F32), 2, -1);
	assert_values(integers(253, 256, 1, LT_U8), 253, 254, 255);
	assert_shape(integers(5, 2, 1, LT_I8), LT_SHAPE(0));
	assert_same(lt_arange(lt_int(0), lt_int(1), lt_float(0.25), LT_NO_DTYPE, NULL),
		    VECTOR(LT_F32, 0, 0.25, 0.5, 0.75));
	assert_values(lt_arange(lt_int(0), lt_float(1e-300), lt_float(1e300), LT_F64, NULL), 0);
	assert_refused(integers(0, 5, 0, LT_I64), LT_ERR_ARGUMENT, "no range");
	assert_refused(integers(0, 257, 1, LT_U8), LT_ERR_DTYPE, "does not fit u8");
	assert_refused(integers(INT64_MIN, INT64_MAX, 1, LT_I64), LT_ERR_LIMIT, "2^59 - 1");
	assert_refused(lt_arange(lt_int(0), lt_float(NAN), lt_int(1), LT_F32, NULL),
		       LT_ERR_ARGUMENT, "no range");
	assert_refused(lt_arange(INDICES(0), lt_int(1), lt_int(1), LT_F32, NULL), LT_ERR_SHAPE,
		       "0-d");
}

TEST(integer_ranges_are_exact_over_all_64_bits)
{
	lt_tensor *top =
		lt_arange(lt_uint(UINT64_MAX - 3), lt_uint(UINT64_MAX), lt_int(2), LT_U64, NULL);
	lt_tensor *wide = integers(INT64_MIN, INT64_MAX, INT64_MAX, LT_I64);

	assert_shape(top, LT_SHAPE(2));
	assert_int_equal(bits_at(top, 1), UINT64_MAX - 1);
	assert_shape(wide, LT_SHAPE(3));
	assert_int_equal(bits_at(wide, 2), INT64_MAX - 1);
	assert_shape(integers(INT64_MAX, INT64_MAX - 1, 1, LT_I64), LT_SHAPE(0));
}

TEST(linspace_hits_both_ends)
{
	lt_tensor *large =
		lt_linspace(lt_int(INT64_MIN + 1), lt_int(INT64_MAX - 1), 3, true, LT_I64, NULL);

	assert_same(lt_linspace(lt_int(0), lt_int(1), 5, true, LT_NO_DTYPE, NULL),
		    VECTOR(LT_F32, 0, 0.25, 0.5, 0.75, 1));
	assert_values(lt_linspace(lt_int(4), lt_int(0), 4, false, LT_F64, NULL), 4, 3, 2, 1);
	assert_values(lt_linspace(lt_float(0.1), lt_int(9), 1, true, LT_F64, NULL), 0.1);
	assert_values(lt_linspace(lt_float(-DBL_MAX), lt_float(DBL_MAX), 3, true, LT_F64, NULL),
		      -DBL_MAX, 0, DBL_MAX);
	assert_shape(lt_linspace(lt_int(0), lt_int(1), 0, true, LT_F32, NULL), LT_SHAPE(0));
	assert_int_equal(bits_at(large, 0), INT64_MIN + 1);
	assert_int_equal(bits_at(large, -1), INT64_MAX - 1);
	assert_refused(lt_linspace(lt_int(0), lt_int(1), -1, true, LT_F32, NULL), LT_ERR_SHAPE,
		       "negative");
	assert_refused(lt_linspace(lt_int(0), lt_int(256), 2, true, LT_U8, NULL), LT_ERR_DTYPE,
		       "256");
}

TEST(diagonals_and_triangles)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 3), 1, 2, NAN, 4, 5, 6);

	assert_values(lt_eye(2, 3, 0, LT_BOOL, NULL), 1, 0, 0, 0, 1, 0);
	assert_values(lt_eye(2, 3, 2, LT_BF16, NULL), 0, 0, 1, 0, 0, 0);
	assert_values(lt_eye(3, 2, -1, LT_U8, NULL), 0, 0, 1, 0, 0, 1);
	assert_values(lt_eye(1, 2, INT64_MIN, LT_F32, NULL), 0, 0);
	assert_shape(lt_eye(0, 3, 1, LT_F32, NULL), LT_SHAPE(0, 3));
	assert_values(lt_tril(x, 0), 1, 0, 0, 4, 5, 0);
	assert_values(lt_tril(x, -1), 0, 0, 0, 4, 0, 0);
	assert_values(lt_triu(x, 1), 0, 2, NAN, 0, 0, 6);
	assert_same(lt_tril(x, INT64_MAX), x);
	assert_same(lt_triu(x, INT64_MIN), x);
	assert_values(lt_tril(lt_t(x), -1), 0, 0, 2, 0, NAN, 6);
	assert_values(lt_triu(lt_t(x), 0), 1, 4, 0, 5, 0, 0);
	assert_values(lt_triu(lt_t(x), INT64_MAX), 0, 0, 0, 0, 0, 0);
	assert_refused(lt_tril(INDICES(1), 0), LT_ERR_SHAPE, "is not [..., rows, columns]");
}

static int resident_pages(const void *start, int count)
{
	unsigned char flags[64];
	int resident = 0;

	assert_int_equal(mincore((void *)start, count * getpagesize(), flags), 0);
	for (int i = 0; i < count; i++)
		resident += flags[i] & 1;
	return resident;
}

TEST(reserved_pages_take_memory_only_once_written)
{
	const lt_placement *host = LT_PLACE(.device = "cpu");
	lt_tensor *cache = lt_empty_reserved(LT_SHAPE(1 << 20, getpagesize()), LT_U8, host);

	if (!cache && lt_error_status() == LT_ERR_MEMORY)
		SKIP("the kernel does not overcommit here");
	assert_int_equal(resident_pages(lt_data(cache), 64), 0);
	assert_ok(lt_copy_(lt_slice(cache, 0, 0, 3, 1), lt_int(9)));
	assert_int_equal(resident_pages(lt_data(cache), 64), 3);
	assert_ok(lt_copy_(lt_select(cache, 0, -1), lt_int(5)));
	assert_values(lt_max(lt_select(cache, 0, -1), LT_ALL_AXES, false), 5);
	assert_shape(lt_empty_reserved(LT_SHAPE(0), LT_F32, host), LT_SHAPE(0));
	assert_refused(lt_empty_reserved(LT_SHAPE(1LL << 58), LT_F64, host), LT_ERR_MEMORY,
		       "address space");
	assert_refused(lt_empty_reserved(LT_SHAPE(1), LT_U8, LT_PLACE(.pinned_for = "cpu")),
		       LT_ERR_ARGUMENT, "pinned");
}

TEST(pinning_copies_once)
{
	lt_tensor *x = lt_t(counting(LT_SHAPE(2, 2))), *pinned = lt_pin_memory(x, "cpu");

	assert_same(pinned, x);
	assert_true(lt_is_pinned(pinned, "cpu"));
	assert_true(lt_is_alias_of(lt_pin_memory(pinned, "cpu"), pinned));
	assert_refused(lt_pin_memory(x, "abacus"), LT_ERR_ARGUMENT,
		       "pin_memory: there is no device");
}

TEST(extents_come_as_host_tensors)
{
	lt_tensor *x = lt_empty(LT_SHAPE(4, 1LL << 40), LT_F16, LT_PLACE(.device = "fake"));

	assert_same(lt_shape_tensor(x), INDICES(4, 0x1p40));
	assert_same(lt_dim_tensor(x, -2), TENSOR(LT_I64, LT_SHAPE_0D, 4));
	assert_same(lt_ndim_tensor(x), TENSOR(LT_I64, LT_SHAPE_0D, 2));
	assert_same(lt_numel_tensor(x), TENSOR(LT_I64, LT_SHAPE_0D, 0x1p42));
	assert_string_equal(lt_device_of(lt_shape_tensor(x)), "cpu");
	assert_shape(lt_shape_tensor(lt_int(1)), LT_SHAPE(0));
	assert_refused(lt_dim_tensor(x, 2), LT_ERR_INDEX, "axis 2");
	assert_ptr_equal(lt_stream_of(x), lt_default_stream("fake"));
	assert_true(lt_is_fake(x) && lt_is_defined(x));
	assert_false(lt_is_fake(INDICES(1)) || lt_is_defined(NULL) || lt_is_defined(LT_NONE));
	assert_int_equal(lt_error_status(), LT_OK);
}

TEST(single_elements_are_read_and_written_through_strides)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3)), *columns = lt_t(x);
	double value = 0;

	assert_ok(lt_get_element(columns, LT_SHAPE(-1, 0), LT_F64, &value));
	assert_true(value == 2);
	assert_ok(lt_set_element(columns, LT_SHAPE(0, 1), LT_F64, &(double){ 7.9 }));
	assert_values(x, 0, 1, 2, 7, 4, 5);
	assert_fails(lt_get_element(x, LT_SHAPE(0, 3), LT_F64, &value), LT_ERR_INDEX, "index 3");
	assert_fails(lt_set_element(x, LT_SHAPE(0), LT_F64, &value), LT_ERR_INDEX,
		     "not a position");
	assert_fails(
		lt_set_element(lt_expand(x, LT_SHAPE(2, 2, 3)), LT_SHAPE(0, 0, 0), LT_F64, &value),
		LT_ERR_SHAPE, "overlap");
}
