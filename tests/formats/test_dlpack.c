/* SPDX-License-Identifier: MIT */
/* Lending and borrowing through DLPack. The Python tests meet real producers and consumers. */
#include <string.h>

#include "support.h"
#include <libtensor/dlpack_types.h>

static float numbers[] = { 0, 1, 2, 3, 4, 5 };
static atomic_int deletions;

static void count_return(struct DLManagedTensorVersioned *managed)
{
	deletions++;
}

/* Returns a DLPack tensor that presents `numbers` with the shape [2, 3]. */
static struct DLManagedTensorVersioned offer(void)
{
	static int64_t shape[] = { 2, 3 };

	deletions = 0;
	return (struct DLManagedTensorVersioned){
		.major = 1,
		.minor = 99,
		.deleter = count_return,
		.tensor = { numbers, { LT_DL_CPU }, 2, { LT_DL_FLOAT, 32, 1 }, shape },
	};
}

static void *end_loan(void *loan)
{
	struct DLManagedTensorVersioned *managed = loan;

	managed->deleter(managed);
	return NULL;
}

TEST(any_tensor_comes_back_over_the_same_memory)
{
	skip_without_dlpack();
	for (int i = 0; i < 200; i++) {
		lt_tensor *x =
			random_layout(random_tensor(random_shape(0, 4, 0, 4), random_dtype()));
		lt_tensor *y = i % 2 ? lt_from_dlpack(lt_to_dlpack_no_copy(x)) :
				       lt_from_dlpack_legacy(lt_to_dlpack_legacy_no_copy(x));

		assert_same(i % 2 ? lt_from_dlpack(lt_to_dlpack(x)) :
				    lt_from_dlpack_legacy(lt_to_dlpack_legacy(x)),
			    x);
		assert_same(y, x);
		if (lt_numel(x))
			assert_ptr_equal(lt_device_data(y), lt_device_data(x));
	}
}

TEST(a_loan_describes_the_tensor_and_outlives_it_until_any_thread_ends_it)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *x = lt_wrap(numbers, sizeof(numbers), LT_SHAPE(2, 3), LT_F32,
			       LT_WRAP(.deleter = count_deletion, .context = &deletions));
	struct DLManagedTensorVersioned *loan =
		lt_to_dlpack_no_copy(lt_slice(x, 1, 2, INT64_MIN, -2));

	deletions = 0;
	lt_scope_close(scope);
	assert_made(loan);
	assert_int_equal(loan->major, 1);
	assert_int_equal(loan->flags, 0);
	assert_ptr_equal((char *)loan->tensor.data + loan->tensor.byte_offset, &numbers[2]);
	assert_memory_equal(&loan->tensor.device, ((int32_t[]){ 1, 0 }), 8);
	assert_memory_equal(&loan->tensor.dtype, "\2\40\1\0", 4);
	assert_int_equal(loan->tensor.ndim, 2);
	assert_memory_equal(loan->tensor.shape, ((int64_t[]){ 2, 2 }), 16);
	assert_memory_equal(loan->tensor.strides, ((int64_t[]){ 3, -2 }), 16);
	assert_int_equal(deletions, 0);
	run_on_threads(1, end_loan, loan);
	assert_int_equal(deletions, 1);
}

TEST(borrowed_memory_goes_back_once_after_its_last_view)
{
	struct DLManagedTensorVersioned managed = offer();
	lt_tensor *x, *view;

	managed.tensor.strides = (int64_t[]){ -1, 2 };
	managed.tensor.byte_offset = sizeof(float);
	x = lt_from_dlpack(&managed);
	view = lt_transpose(x, 0, 1);
	assert_values(x, 1, 3, 5, 0, 2, 4);
	lt_release(x);
	assert_int_equal(deletions, 0);
	lt_release(view);
	assert_int_equal(deletions, 1);

	managed = offer();
	managed.deleter = NULL;
	x = lt_from_dlpack(&managed);
	assert_values(x, 0, 1, 2, 3, 4, 5);
	lt_release(x);
}

TEST(what_must_not_be_written_is_lent_read_only)
{
	lt_tensor *leaf = lt_ones(LT_SHAPE(2), LT_F32, NULL);
	lt_tensor *constant = lt_wrap(numbers, 8, LT_SHAPE(2), LT_F32, LT_WRAP(.read_only = true));
	lt_tensor *guarded[] = { leaf, constant, lt_float(1),
				 lt_expand(lt_ones(LT_SHAPE(1), LT_F32, NULL), LT_SHAPE(3)) };

	skip_without_dlpack();
	assert_ok(lt_set_requires_grad(leaf, true));
	for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
		lt_tensor *same = lt_from_dlpack(lt_to_dlpack_no_copy(guarded[i]));
		lt_tensor *copy = lt_from_dlpack(lt_to_dlpack(guarded[i]));

		assert_fails(lt_neg_(same), LT_ERR_STATE, "read-only");
		assert_fails(lt_neg_(copy), LT_ERR_STATE, "read-only");
		assert_ptr_equal(lt_device_data(same), lt_device_data(guarded[i]));
		assert_ptr_not_equal(lt_device_data(copy), lt_device_data(guarded[i]));
		assert_ok(lt_neg_(lt_from_dlpack_legacy(lt_to_dlpack_legacy(guarded[i]))));
		assert_same(copy, same);
	}
	assert_refused(lt_to_dlpack_legacy_no_copy(leaf), LT_ERR_STATE, "detach");
	assert_refused(lt_to_dlpack_legacy_no_copy(constant), LT_ERR_STATE, "read-only");
}

TEST(shared_memory_is_copied_for_the_tape_and_by_freezing)
{
	_Alignas(float) char bytes[3 * sizeof(float)];
	lt_tensor *weight = lt_ones(LT_SHAPE(2), LT_F32, ON_HOST), *x, *loss;

	memcpy(bytes, numbers, sizeof(bytes));
	deletions = 0;
	x = lt_wrap(bytes + 1, sizeof(bytes) - 1, LT_SHAPE(2), LT_F32,
		    LT_WRAP(.offset = 3, .deleter = count_deletion, .context = &deletions,
			    .shared = true));
	assert_ok(lt_set_requires_grad(weight, true));
	loss = lt_sum(lt_mul(x, weight), LT_ALL_AXES, false);
	memcpy(bytes, numbers + 3, sizeof(bytes));
	assert_ok(lt_backward(loss));
	assert_values(lt_grad(weight), 1, 2);
	assert_ok(lt_freeze(x));
	memset(bytes, 0, sizeof(bytes));
	assert_values(x, 4, 5);
	assert_int_equal((uintptr_t)lt_data(x) % sizeof(float), 0);
	assert_int_equal(deletions, 0);
	lt_release(x);
	assert_int_equal(deletions, 1);
}

TEST(lending_a_saved_value_does_not_spoil_the_tape)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 3), *y;

	skip_without_dlpack();
	assert_ok(lt_set_requires_grad(x, true));
	y = lt_square(x);
	assert_values(lt_from_dlpack(lt_to_dlpack(x)), 3);
	assert_ok(lt_backward(y));
	assert_values(lt_grad(x), 6);
}

#define assert_refused_with(change, status, text)                       \
	do {                                                            \
		struct DLManagedTensorVersioned managed = offer();      \
                                                                        \
		managed.change;                                         \
		assert_refused(lt_from_dlpack(&managed), status, text); \
		assert_int_equal(deletions, 0);                         \
	} while (0)

TEST(what_cannot_be_borrowed_stays_the_callers)
{
	int64_t negative[] = { 2, -3 }, huge[] = { INT64_MAX, 1 }, far[] = { INT64_MIN / 16, 1 };

	assert_refused_with(major = 2, LT_ERR_ARGUMENT, "DLPack 2.99");
	assert_refused_with(tensor.dtype.code = LT_DL_COMPLEX, LT_ERR_DTYPE, "complex");
	assert_refused_with(tensor.dtype.lanes = 4, LT_ERR_DTYPE, "4 lanes");
	assert_refused_with(tensor.dtype.bits = 8, LT_ERR_DTYPE, "8 bits");
	assert_refused_with(tensor.device.type = 8, LT_ERR_DEVICE, "device type 8");
	assert_refused_with(tensor.ndim = 17, LT_ERR_LIMIT, "rank 17");
	assert_refused_with(tensor.shape = negative, LT_ERR_SHAPE, "-3");
	assert_refused_with(tensor.strides = huge, LT_ERR_SHAPE, "strides");
	assert_refused_with(tensor.strides = far, LT_ERR_SHAPE, "strides");
	assert_refused_with(tensor.byte_offset = 1, LT_ERR_ARGUMENT, "aligned");
	assert_refused_with(tensor.data = NULL, LT_ERR_ARGUMENT, "NULL");
	assert_refused(lt_to_dlpack(lt_ones(LT_SHAPE(2), LT_F32, LT_PLACE(.device = "fake"))),
		       LT_ERR_DEVICE, "fake");
}
