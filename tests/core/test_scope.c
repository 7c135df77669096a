/* SPDX-License-Identifier: MIT */
/* Ownership: a deleter shows the moment when storage goes. */
#include <stdatomic.h>

#include "support.h"

static lt_tensor *watched(atomic_int *deletions)
{
	static float data[4];

	*deletions = 0;
	return lt_wrap(data, sizeof(data), LT_SHAPE(4), LT_F32,
		       LT_WRAP(.deleter = count_deletion, .context = deletions));
}

TEST(a_scope_releases_what_was_made_in_it)
{
	atomic_int outer_gone, inner_gone, unclosed_gone;
	lt_scope outer = lt_scope_open(), inner;

	watched(&outer_gone);
	inner = lt_scope_open();
	watched(&inner_gone);
	lt_scope_close(inner);
	assert_true(inner_gone == 1 && outer_gone == 0);
	inner = lt_scope_open();
	watched(&unclosed_gone);
	lt_scope_close(outer);
	lt_scope_close(inner);
	assert_true(inner_gone == 1 && outer_gone == 1 && unclosed_gone == 1);
}

TEST(a_kept_tensor_outlives_every_scope)
{
	atomic_int gone;
	lt_scope outer = lt_scope_open(), inner = lt_scope_open();
	lt_tensor *x = lt_keep(watched(&gone));

	lt_scope_close(inner);
	lt_scope_close(outer);
	assert_int_equal(gone, 0);
	lt_release(x);
	assert_int_equal(gone, 1);
}

TEST(a_returned_tensor_goes_to_the_enclosing_scope)
{
	atomic_int result_gone, other_gone;
	lt_scope outer = lt_scope_open(), inner = lt_scope_open();

	watched(&other_gone);
	assert_non_null(lt_scope_return(inner, watched(&result_gone)));
	assert_true(other_gone == 1 && result_gone == 0);
	lt_scope_close(outer);
	assert_int_equal(result_gone, 1);
}

TEST(releasing_inside_a_scope_frees_at_once_and_once)
{
	atomic_int gone;
	lt_scope scope = lt_scope_open();

	lt_release(watched(&gone));
	assert_int_equal(gone, 1);
	lt_scope_close(scope);
	assert_int_equal(gone, 1);
}

TEST(a_retained_reference_survives_the_makers_release_and_its_scope)
{
	atomic_int gone;
	lt_scope scope = lt_scope_open();
	lt_tensor *made = watched(&gone), *held = lt_retain(made);

	assert_true(lt_is_same(made, held));
	lt_release(made);
	lt_scope_close(scope);
	assert_int_equal(gone, 0);
	lt_release(held);
	assert_int_equal(gone, 1);
}

TEST(a_passing_reference_leaves_the_tensor_in_its_scope)
{
	atomic_int gone;
	lt_scope scope = lt_scope_open();

	lt_release(lt_retain(watched(&gone)));
	assert_int_equal(gone, 0);
	lt_scope_close(scope);
	assert_int_equal(gone, 1);
}

static void *release(void *tensor)
{
	lt_release(tensor);
	return NULL;
}

TEST(a_view_holds_the_storage_until_any_thread_drops_it)
{
	atomic_int gone;
	lt_tensor *x = watched(&gone), *view = lt_keep(lt_slice(x, 0, 1, 3, 1));

	assert_true(lt_is_alias_of(x, view) && !lt_is_same(x, view) && !lt_is_unique(view));
	lt_release(x);
	assert_true(gone == 0 && lt_is_unique(view));
	run_on_threads(1, release, view);
	assert_int_equal(gone, 1);
}

static void *leave_a_scope_open(void *gone)
{
	lt_scope_open();
	watched(gone);
	return NULL;
}

TEST(a_thread_that_ends_closes_its_scopes)
{
	atomic_int gone;

	run_on_threads(1, leave_a_scope_open, &gone);
	assert_int_equal(gone, 1);
}

/* This thread uses no scope, so a temporary that an op forgets would hold the storage. */
static void *work_without_a_scope(void *gone)
{
	lt_tensor *x = watched(gone), *label = lt_int(1);

	lt_set_requires_grad(x, true);
	lt_tensor *results[] = { lt_mean(x, LT_ALL_AXES, false), lt_matmul(x, x),
				 lt_cross_entropy(x, label, NULL), lt_take(x, 0, label),
				 lt_argsort(x, 0, true) };

	for (size_t i = 0; i < ARRAY_SIZE(results); i++) {
		lt_backward(results[i]);
		lt_release(results[i]);
	}
	lt_release(label);
	lt_release(x);
	return NULL;
}

TEST(ops_leave_nothing_behind_without_a_scope)
{
	size_t before = stats_of("cpu").used_bytes;
	atomic_int gone;

	run_on_threads(1, work_without_a_scope, &gone);
	assert_int_equal(gone, 1);
	assert_int_equal(stats_of("cpu").used_bytes, before);
}

TEST(closing_a_closed_scope_does_nothing)
{
	atomic_int gone;
	lt_scope outer = lt_scope_open(), inner = lt_scope_open();
	lt_tensor *x;

	lt_scope_close(outer);
	lt_scope_open();
	lt_scope_open();
	x = watched(&gone);
	lt_scope_close(inner);
	lt_scope_close(outer);
	assert_int_equal(gone, 0);
	lt_release(x);
}

TEST(returning_an_argument_makes_a_new_tensor)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 3)), *same;

	same = lt_scope_return(lt_scope_open(), x);
	assert_ok(lt_backward(lt_square(same)));
	lt_release(same);
	assert_values(lt_grad(x), 6);
}
