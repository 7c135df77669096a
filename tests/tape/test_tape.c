/* SPDX-License-Identifier: MIT */
/* What the tape allows, refuses and keeps. */
#include <math.h>
#include <string.h>

#include "support.h"

static lt_tensor *total(const lt_tensor *x)
{
	return lt_sum(x, LT_ALL_AXES, false);
}

TEST(gradients_add_up_until_removed)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 1, 2)),
		  *y = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 1, 2));

	assert_refused(lt_grad(x), LT_ERR_STATE, "no backward pass");
	assert_ok(lt_backward(total(lt_square(lt_add(x, y)))));
	assert_ok(lt_backward(total(x)));
	assert_values(lt_grad(x), 5, 9);
	assert_values(lt_grad(y), 4, 8);
	assert_ok(lt_set_grad(x, LT_NONE));
	assert_false(lt_has_grad(x));
	assert_ok(lt_set_grad(x, y));
	assert_ok(lt_backward(total(x)));
	assert_values(lt_grad(x), 2, 3);
	assert_values(y, 1, 2);
}

TEST(a_shared_gradient_is_not_copied_and_later_passes_leave_it_alone)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 1, 2));
	lt_tensor *given = TENSOR(LT_F32, LT_SHAPE(2), 5, 7);

	assert_ok(lt_share_grad(x, given));
	assert_true(lt_is_alias_of(lt_grad(x), given));
	assert_ok(lt_backward(total(x)));
	assert_values(lt_grad(x), 6, 8);
	assert_values(given, 5, 7);
	assert_ok(lt_share_grad(x, lt_expand(lt_select(given, 0, 0), LT_SHAPE(2))));
	assert_false(lt_is_alias_of(lt_grad(x), given));
	assert_values(lt_grad(x), 5, 5);
}

TEST(only_a_recorded_result_is_no_leaf)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2);

	assert_true(lt_is_leaf(lt_neg(x)));
	assert_true(lt_is_leaf(as_leaf(x)));
	assert_false(lt_is_leaf(lt_neg(x)));
}

TEST(a_gradient_has_its_leafs_dtype)
{
	lt_tensor *half = as_leaf(TENSOR(LT_BF16, LT_SHAPE(1), 3)),
		  *wide = as_leaf(TENSOR(LT_F64, LT_SHAPE(2), 1, 4));

	assert_ok(lt_backward(total(lt_mul(half, wide))));
	assert_same(lt_grad(half), TENSOR(LT_BF16, LT_SHAPE(1), 5));
	assert_same(lt_grad(wide), TENSOR(LT_F64, LT_SHAPE(2), 3, 3));
	assert_fails(lt_set_requires_grad(TENSOR(LT_I32, LT_SHAPE(1), 1), true), LT_ERR_DTYPE,
		     "i32");
}

TEST(ties_and_zeros_get_pytorchs_gradients)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(2, 3), 2, 0, 3, 0, 0, 5));

	assert_ok(lt_backward(total(lt_prod(x, LT_AXES(1), false))));
	assert_values(lt_grad(x), 0, 6, 0, 0, 0, 0);
	assert_ok(lt_set_grad(x, LT_NONE));
	assert_ok(lt_backward(total(lt_min(x, LT_AXES(1), false))));
	assert_values(lt_grad(x), 0, 1, 0, 0.5, 0.5, 0);
	assert_ok(lt_set_grad(x, LT_NONE));
	assert_ok(lt_backward(total(lt_add(lt_relu(x), lt_maximum(x, lt_int(3))))));
	assert_values(lt_grad(x), 1, 0, 1.5, 0, 0, 2);
}

TEST(nine_nans_get_nine_equal_gradients)
{
	lt_tensor *x = as_leaf(lt_full(lt_float(NAN), LT_SHAPE(9), LT_F32, NULL));

	assert_ok(lt_backward(total(lt_relu(x))));
	assert_same(lt_grad(x), lt_ones(LT_SHAPE(9), LT_F32, NULL));
}

TEST(nothing_is_recorded_when_paused_or_detached)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 3));

	assert_ok(lt_backward(lt_mul(x, lt_detach(x))));
	assert_values(lt_grad(x), 3);
	assert_false(lt_requires_grad(lt_gt(x, x)));
	assert_true(lt_set_grad_enabled(false));
	assert_ok(lt_add_(x, lt_int(1)));
	assert_fails(lt_backward(lt_exp(x)), LT_ERR_STATE, "not while recording");
}

TEST(overwriting_a_saved_value_fails_before_any_leaf_changes)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 1, 2)),
		  *factor = TENSOR(LT_F32, LT_SHAPE(2), 3, 4);
	lt_tensor *loss = total(lt_add(x, lt_mul(x, factor)));

	assert_ok(lt_neg_(lt_slice(factor, 0, 1, 2, 1)));
	assert_fails(lt_backward(loss), LT_ERR_STATE, "an operand of mul has since been written");
	assert_false(lt_has_grad(x));

	/* An add saves nothing, so its operand is free to change. */
	loss = total(lt_add(x, factor));
	assert_ok(lt_neg_(factor));
	assert_ok(lt_backward(loss));
}

TEST(an_op_in_place_copies_only_what_its_gradient_needs)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(4), -1, 1, 2, 4)), *y = lt_mul(x, lt_int(2));
	lt_tensor *whole = lt_zeros(LT_SHAPE(2, 4), LT_F32, NULL), *part = lt_select(whole, 0, 0);
	uint64_t allocations = stats_of(tested_device()).allocations;

	assert_ok(lt_add_(y, x) || lt_relu6_(y));
	if (!strcmp(tested_device(), "cpu"))
		assert_int_equal(stats_of("cpu").allocations, allocations);
	assert_ok(
		lt_backward_from(y, lt_ones_like(y, LT_F32, NULL), LT_BACKWARD(.keep_tape = true)));
	assert_values(lt_grad(x), 0, 3, 0, 0);
	assert_ok(lt_square_(y));
	assert_fails(lt_backward_from(y, y, NULL), LT_ERR_STATE,
		     "the result of relu6_ has since been");
	/* A result that is a part of a storage is saved apart from the other parts. */
	assert_ok(lt_relu_into(part, x));
	y = lt_sum(part, LT_ALL_AXES, false);
	assert_ok(lt_copy_(lt_select(lt_detach(whole), 0, 1), lt_int(1)) || lt_backward(y));
	assert_values(lt_grad(x), 0, 4, 1, 1);
}

TEST(writes_that_the_tape_cannot_follow_are_refused)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 1, 2)),
		  *whole = lt_zeros(LT_SHAPE(4), LT_F32, NULL);

	assert_fails(lt_add_(x, lt_int(1)), LT_ERR_STATE, "leaf");
	assert_fails(lt_copy_(lt_slice(x, 0, 0, 1, 1), lt_int(9)), LT_ERR_STATE, "leaf");
	assert_values(x, 1, 2);
	assert_ok(lt_copy_(lt_slice(whole, 0, 0, 2, 1), x));
	assert_refused(total(whole), LT_ERR_STATE, "through another view");
	assert_values(lt_detach(whole), 1, 2, 0, 0);
}

TEST(a_second_pass_needs_the_tape_kept)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 3)), *y = lt_square(x);

	assert_ok(lt_backward_from(y, LT_NONE, LT_BACKWARD(.keep_tape = true)));
	assert_ok(lt_backward(y));
	assert_fails(lt_backward(y), LT_ERR_STATE, "keep_tape");
	assert_values(lt_grad(x), 12);
	assert_fails(lt_backward(lt_expand(x, LT_SHAPE(2))), LT_ERR_SHAPE, "not one element");
}

TEST(a_long_tape_needs_no_stack)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 3)), *y = lt_neg(x);

	for (int i = 0; i < 100000; i++) {
		lt_tensor *next = lt_transpose(y, 0, 0);

		lt_release(y);
		y = next;
	}
	assert_ok(lt_backward(y));
	assert_values(lt_grad(x), -1);
}

static void *add_gradients(void *shared)
{
	FOR_ROUNDS(i, 500) {
		lt_backward(total(lt_square(shared)));
	}
	return NULL;
}

TEST(threads_may_share_a_leaf)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 1, 2));

	run_on_threads(3, add_gradients, x);
	assert_values(lt_grad(x), 3000, 6000);
}

TEST(a_pass_leaves_earlier_views_of_a_gradient_alone)
{
	lt_tensor *w = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 1)),
		  *u = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 1));

	assert_ok(lt_set_grad(w, TENSOR(LT_F32, LT_SHAPE(1), 10)));
	assert_ok(lt_backward(lt_add(w, lt_mul(u, lt_grad(w)))));
	assert_values(lt_grad(u), 10);
	assert_values(lt_grad(w), 11);
}

TEST(a_result_that_changed_behind_the_tape_is_refused)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 1)), *view = lt_transpose(x, 0, 0);
	lt_tensor *results[] = { lt_neg(x), lt_neg(x), lt_neg(x) };

	assert_ok(lt_copy_in(results[0], LT_F32, &(float){ 5 }, 1));
	assert_made(lt_mutable_data(results[1]));
	assert_ok(lt_mul_(lt_detach(results[2]), lt_int(3)));
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		assert_refused(total(results[i]), LT_ERR_STATE, "without recording");

	assert_ok(lt_copy_in(x, LT_F32, &(float){ 5 }, 1));
	assert_ok(lt_backward(lt_square(view)));
	assert_values(lt_grad(x), 10);
}

TEST(a_half_gradient_is_summed_in_f32)
{
	lt_tensor *x = as_leaf(lt_zeros(LT_SHAPE(70000), LT_F16, NULL));

	assert_ok(lt_backward_from(lt_log_softmax(x, 0), lt_ones(LT_SHAPE(70000), LT_F16, NULL),
				   NULL));
	/* The saved logarithm, -11.16, is rounded to a multiple of 2^-7. */
	assert_close(lt_grad(x), lt_zeros(LT_SHAPE(70000), LT_F16, NULL), 0, 0x1p-8);
}

TEST(the_results_of_one_op_may_be_used_released_and_differentiated_apart)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(4), 1, 2, 3, 4)), *parts[3];

	assert_ok(lt_split(lt_neg(x), 0, (int64_t[]){ 1, 2, 1 }, parts, 3));
	lt_release(parts[0]);
	assert_ok(lt_backward(total(parts[2])));
	assert_values(lt_grad(x), 0, 0, 0, -1);
	/* The middle part's gradient is complete long before the last part's. */
	assert_ok(lt_backward(lt_add(total(lt_square(lt_square(parts[2]))), total(parts[1]))));
	assert_values(lt_grad(x), 0, -1, -1, 255);
}

TEST(a_node_takes_hundreds_of_inputs_and_results)
{
	enum { COUNT = 300 };
	lt_tensor *weights = lt_cast(random_tensor(LT_SHAPE(COUNT, 2), LT_I8), LT_F32);
	lt_tensor *x = as_leaf(lt_zeros(LT_SHAPE(COUNT, 2), LT_F32, NULL));
	lt_tensor *rows[COUNT], *reversed[COUNT];

	assert_ok(lt_unstack(x, 0, rows, COUNT));
	for (int i = 0; i < COUNT; i++)
		reversed[i] = rows[COUNT - 1 - i];
	assert_ok(lt_backward_from(lt_stack(reversed, COUNT, 0), weights, NULL));
	assert_same(lt_grad(x), lt_flip(weights, LT_AXES(0)));
}

/* An addition hands its gradient on unchanged, and a slice then adds its own to that sum. */
TEST(a_pass_neither_changes_nor_keeps_the_gradient_that_it_is_given)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 1, 2));
	lt_tensor *given = TENSOR(LT_F32, LT_SHAPE(2), 3, 4);

	assert_ok(lt_backward_from(lt_add(x, lt_int(1)), given, NULL));
	assert_ok(lt_backward_from(lt_add(x, lt_slice(x, 0, 0, 1, 1)), given, NULL));
	assert_values(given, 3, 4);
	assert_ok(lt_copy_(given, lt_int(0)));
	assert_values(lt_grad(x), 13, 8);
}
