/* SPDX-License-Identifier: MIT */
/* Values in and out, and tensors over the caller's memory. */
#include <string.h>

#include "support.h"

TEST(item_refuses_another_dtype_or_size)
{
	float value = 0;

	assert_ok(lt_item(TENSOR(LT_F32, LT_SHAPE(1, 1), 2.5), LT_F32, &value));
	assert_true(value == 2.5f);
	assert_fails(lt_item(TENSOR(LT_F64, LT_SHAPE(1), 1), LT_F32, &value), LT_ERR_DTYPE,
		     "f64, not f32");
	assert_fails(lt_item(TENSOR(LT_F32, LT_SHAPE(2), 1, 2), LT_F32, &value), LT_ERR_SHAPE,
		     "not one element");
}

TEST(copy_out_counts_first_and_refuses_too_little_room)
{
	lt_tensor *x = lt_transpose(TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 2, 3, 4), 0, 1);
	int16_t values[4] = { 0 };
	size_t count = 0;

	assert_ok(lt_copy_out(x, LT_I16, NULL, &count));
	assert_int_equal(count--, 4);
	assert_fails(lt_copy_out(x, LT_I16, values, &count), LT_ERR_SHAPE, "4 elements");
	assert_int_equal(values[0], 0);
	assert_ok(lt_copy_out(x, LT_I16, values, &count));
	assert_memory_equal(values, ((int16_t[]){ 1, 3, 2, 4 }), sizeof(values));
}

TEST(copy_in_converts_and_writes_through_a_view)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(4), LT_F32, NULL), *odd = lt_slice(x, 0, 1, 4, 2);

	assert_ok(lt_copy_in(odd, LT_I8, (int8_t[]){ -1, 7 }, 2));
	assert_values(x, 0, -1, 0, 7);
	assert_fails(lt_copy_in(odd, LT_I8, "abc", 3), LT_ERR_SHAPE, "`count` is 3");
}

TEST(the_callers_arrays_need_not_be_aligned)
{
	static const double values[] = { 1.5, -2 };
	_Alignas(double) char bytes[1 + sizeof(values)];
	lt_tensor *x = lt_empty(LT_SHAPE(2), LT_F32, NULL);

	memcpy(bytes + 1, values, sizeof(values));
	assert_values(lt_from_data(bytes + 1, LT_SHAPE(2), LT_F64, NULL), 1.5, -2);
	assert_ok(lt_copy_in(x, LT_F64, bytes + 1, 2));
	memset(bytes, 0, sizeof(bytes));
	assert_ok(lt_copy_out(x, LT_F64, bytes + 1, &(size_t){ 2 }));
	assert_memory_equal(bytes + 1, values, sizeof(values));
}

TEST(wrapping_shares_the_memory)
{
	int32_t data[] = { 0, 1, 2, 3, 4, 5 };
	lt_tensor *x = lt_wrap(data, sizeof(data), LT_SHAPE(2, 2), LT_I32,
			       LT_WRAP(.offset = 8, .strides = (int64_t[]){ 3, -2 }));

	assert_values(x, 2, 0, 5, 3);
	assert_ok(lt_neg_(x));
	assert_memory_equal(data, ((int32_t[]){ 0, 1, -2, -3, 4, -5 }), sizeof(data));
	x = lt_wrap(data, sizeof(data), LT_SHAPE(6), LT_I32, LT_WRAP(.read_only = true));
	assert_fails(lt_neg_(lt_slice(x, 0, 0, 2, 1)), LT_ERR_STATE, "read-only");
}

static void must_not_run(void *context)
{
	fail();
}

static lt_tensor *wrap_pair(size_t offset, int64_t stride)
{
	static int32_t data[4];

	return lt_wrap(data, sizeof(data), LT_SHAPE(2), LT_I32,
		       LT_WRAP(.offset = offset, .strides = &stride));
}

TEST(every_wrapped_element_must_lie_inside)
{
	assert_made(wrap_pair(0, 3));
	assert_made(wrap_pair(12, -3));
	assert_made(wrap_pair(12, 0));
	assert_refused(wrap_pair(4, 3), LT_ERR_SHAPE, "outside the 16 bytes");
	assert_refused(wrap_pair(8, -3), LT_ERR_SHAPE, "outside");
	assert_refused(wrap_pair(0, 1L << 62), LT_ERR_SHAPE, "outside");
	assert_refused(wrap_pair(0, INT64_MIN), LT_ERR_SHAPE, "outside");
	assert_refused(wrap_pair(SIZE_MAX - 3, 1), LT_ERR_SHAPE, "outside");
	assert_refused(wrap_pair(2, 1), LT_ERR_ARGUMENT, "aligned");
	assert_refused(lt_wrap("", 1, LT_SHAPE(2), LT_U8, LT_WRAP(.deleter = must_not_run)),
		       LT_ERR_SHAPE, "outside");
	assert_made(lt_data(lt_wrap(NULL, 0, LT_SHAPE(0), LT_F32, NULL)));
}

TEST(a_tensor_can_be_made_or_moved_into_pinned_memory)
{
	const lt_placement *pinned = LT_PLACE(.pinned_for = "cpu");
	lt_tensor *plain = TENSOR(LT_F32, LT_SHAPE(2), 1, 2), *moved = lt_to(plain, LT_F32, pinned);

	assert_true(lt_is_pinned(moved, "cpu") && !lt_is_pinned(plain, "cpu"));
	assert_values(moved, 1, 2);
	assert_true(lt_is_alias_of(lt_to(moved, LT_F32, pinned), moved));
	assert_true(lt_is_pinned(lt_zeros(LT_SHAPE(0), LT_U8, pinned), "cpu"));
}

TEST(text_shows_as_many_values_as_fit)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 2.5, -3, 4);
	char text[64];

	assert_string_equal(lt_to_string(lt_transpose(x, 0, 1), text, sizeof(text)),
			    "f32 [2, 2] {1, -3, 2.5, 4}");
	assert_string_equal(lt_to_string(x, text, 25), "f32 [2, 2] {1, 2.5, ...}");
	assert_string_equal(lt_to_string(x, text, 4), "f32");
	assert_string_equal(lt_to_string(lt_gt(x, lt_int(2)), text, sizeof(text)),
			    "bool [2, 2] {false, true, false, true}");
	assert_string_equal(lt_to_string(lt_uint(UINT64_MAX), text, sizeof(text)),
			    "u64 [] {18446744073709551615}");
	assert_string_equal(lt_to_string(lt_to_device(x, "fake"), text, sizeof(text)),
			    "f32 [2, 2] {...}");
}

TEST(any_true_byte_comes_out_as_one)
{
	lt_tensor *x = lt_from_data("\2", LT_SHAPE(1), LT_BOOL, NULL);
	uint8_t bytes[2];

	assert_ok(lt_item(x, LT_BOOL, &bytes[0]));
	assert_ok(lt_copy_out(x, LT_BOOL, &bytes[1], &(size_t){ 1 }));
	assert_memory_equal(bytes, "\1\1", 2);
}
