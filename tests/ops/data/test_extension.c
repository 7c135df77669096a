/* SPDX-License-Identifier: MIT */
/* Host functions, their errors, and gradient hooks. */
#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>

#include "support.h"

struct scaling {
	float factor;
	sem_t *gate;
	lt_status *seen;
};

static lt_status scale_pair(const lt_host_data *data, void *context)
{
	const struct scaling *scaling = context;

	if (scaling->gate)
		sem_wait(scaling->gate);
	if (scaling->seen)
		*scaling->seen = data->status;
	if (scaling->factor == 0)
		return lt_error_set(LT_ERR_FORMAT, "scale: by %d", 0);
	for (int i = 0; !data->status && i < 2; i++)
		((float *)data->outputs[0])[i] =
			scaling->factor * ((const float *)data->inputs[0])[i];
	return LT_OK;
}

static lt_status scale(lt_tensor *out, lt_tensor *x, struct scaling scaling)
{
	return lt_call_host(scale_pair, &scaling, &x, 1, &out, 1,
			    LT_HOST(.name = "scale", .context_size = sizeof(scaling),
				    .runs_after_failure = scaling.seen));
}

static lt_tensor *pair(float first, float second)
{
	return lt_from_data((float[]){ first, second }, LT_SHAPE(2), LT_F32, ON_HOST);
}

TEST(a_host_function_is_ordered_by_what_it_reads_and_writes)
{
	lt_stream *first = lt_stream_new(tested_device(), NULL),
		  *second = lt_stream_new("cpu", NULL);
	lt_tensor *x = pair(1, 2), *whole = lt_zeros(LT_SHAPE(3), LT_F32, ON_HOST), *sum;
	sem_t gate;

	sem_init(&gate, 0, 0);
	assert_ok(scale(x, x, (struct scaling){ 2 }));
	assert_ok(lt_use_stream(first));
	assert_ok(scale(lt_slice(whole, 0, 1, 3, 1), x, (struct scaling){ 3, &gate }));
	assert_ok(lt_use_stream(second));
	assert_ok(lt_neg_(x));
	sum = lt_add(whole, lt_int(1));
	assert_int_equal(lt_progress_of(x), LT_PENDING);
	assert_int_equal(lt_progress_of(sum), LT_PENDING);
	sem_post(&gate);
	assert_values(sum, 1, 7, 13);
	assert_values(x, -2, -4);
	lt_stream_free(second);
	lt_stream_free(first);
}

TEST(a_host_function_that_fails_marks_its_outputs)
{
	lt_stream *stream = lt_stream_new("cpu", NULL);
	lt_tensor *x = pair(1, 2), *y = pair(3, 4), *z = pair(5, 6);
	lt_status seen = LT_OK;

	assert_fails(scale(y, x, (struct scaling){ 0 }), LT_ERR_FORMAT, "scale: by 0");
	assert_ok(lt_use_stream(stream));
	assert_ok(scale(y, x, (struct scaling){ 0 }));
	assert_ok(scale(z, y, (struct scaling){ 2 }));
	assert_fails(lt_synchronize(z), LT_ERR_FORMAT, "scale: by 0");
	assert_ok(lt_clear_failure(z));
	assert_values(z, 5, 6);
	assert_ok(scale(z, y, (struct scaling){ 2, .seen = &seen }));
	assert_fails(lt_synchronize(z), LT_ERR_FORMAT, "scale: by 0");
	assert_int_equal(seen, LT_ERR_FORMAT);
	assert_ok(scale(y, x, (struct scaling){ 2 }));
	assert_values(y, 2, 4);
	lt_stream_free(stream);
}

static lt_status fail_silently(const lt_host_data *data, void *context)
{
	return LT_ERR_LIMIT;
}

TEST(a_host_call_refuses_what_it_cannot_do)
{
	lt_tensor *x = pair(1, 2), *leaf = as_leaf(pair(3, 4)), *loss;
	const struct scaling twice = { 2 };

	assert_fails(scale(x, leaf, twice), LT_ERR_STATE, "scale: one of the `inputs` requires");
	assert_fails(scale(lt_float(1), x, twice), LT_ERR_STATE, "weak scalar");
	assert_fails(scale(x, lt_to_device(x, "fake"), twice), LT_ERR_DEVICE, "no values");
	if (strncmp(tested_device(), "cpu", 3) != 0 && strcmp(tested_device(), "reference") != 0)
		assert_fails(scale(x, lt_to(x, LT_F32, NULL), twice), LT_ERR_DEVICE, "host memory");
	assert_fails(lt_call_host(scale_pair, NULL, &x, 1, &x, SIZE_MAX, NULL), LT_ERR_LIMIT,
		     "`output_count`");
	assert_fails(lt_call_host(scale_pair, x, NULL, 0, NULL, 0, LT_HOST(.context_size = 4097)),
		     LT_ERR_LIMIT, "`context_size`");
	assert_fails(lt_call_host(fail_silently, NULL, NULL, 0, NULL, 0, NULL), LT_ERR_LIMIT,
		     "recorded no error");
	assert_fails(lt_error_set(LT_OK, "fine"), LT_ERR_ARGUMENT, "`status`");
	errno = EPIPE;
	assert_int_equal(lt_error_set(LT_ERR_SYSTEM, "write"), LT_ERR_SYSTEM);
	assert_int_equal(lt_error_errno(), EPIPE);
	assert_ok(lt_capture_begin());
	assert_fails(scale(x, x, twice), LT_ERR_STATE, "capture");
	lt_capture_cancel();

	loss = lt_sum(lt_mul(leaf, x), LT_ALL_AXES, false);
	assert_ok(scale(x, x, twice));
	assert_fails(lt_backward(loss), LT_ERR_STATE, "written in place");
}

struct diary {
	int references, count;
	float entries[8];
};

/* Notes its input's first element, and then adds 1 to both of its output's. */
static lt_status note_and_count(const lt_host_data *data, void *context)
{
	struct diary *diary = context;

	diary->entries[diary->count++] = *(const float *)data->inputs[0];
	for (int i = 0; i < 2; i++)
		((float *)data->outputs[0])[i] += 1;
	return diary->count > 6 ? lt_error_set(LT_ERR_LIMIT, "the diary is full") : LT_OK;
}

static void retain_diary(void *diary)
{
	((struct diary *)diary)->references++;
}

static void release_diary(void *diary)
{
	((struct diary *)diary)->references--;
}

static lt_tensor *noted(lt_tensor *x, struct diary *diary, bool overlaps)
{
	assert_ok(lt_call_host(note_and_count, diary, &x, 1, &x, 1,
			       LT_HOST(.retain = retain_diary, .release = release_diary,
				       .is_capturable = true, .overlaps = overlaps)));
	return x;
}

TEST(a_graph_makes_all_its_host_calls_in_their_order)
{
	for (int overlaps = 0; overlaps < 2; overlaps++) {
		lt_tensor *x = pair(1, 2), *in, *doubled, *before, *out;
		struct diary diary = { 0 };
		lt_graph *graph;

		assert_ok(lt_capture_begin());
		in = lt_capture_input_like(x);
		doubled = lt_mul(in, lt_int(2));
		before = lt_neg(doubled); /* This must not be fused into its reader. */
		noted(doubled, &diary, overlaps);
		noted(lt_mul(in, lt_int(10)), &diary, overlaps); /* Nothing reads this. */
		out = noted(lt_mul(in, lt_int(100)), &diary, false);
		out = lt_add(lt_add(lt_mul(doubled, lt_int(10)), before), out);
		graph = lt_capture_end(&out, 1);
		assert_int_equal(diary.references, 3);
		for (int run = 0; run < 2; run++) {
			assert_ok(lt_graph_run(graph, &x, 1, &out, 1));
			assert_values(out, 30 - 2 + 101, 50 - 4 + 201);
		}
		assert_values(lt_from_data(diary.entries, LT_SHAPE(6), LT_F32, ON_HOST), 2, 10, 100,
			      2, 10, 100);
		assert_fails(lt_graph_run(graph, &x, 1, &out, 1), LT_ERR_LIMIT, "diary is full");
		lt_graph_free(graph);
		assert_int_equal(diary.references, 0);
	}
}

/* Waits until a later step of the graph has set the cell, which is no tensor of this call's. */
static lt_status await_cell(const lt_host_data *data, void *cell)
{
	while (!*(_Atomic int32_t *)cell)
		sched_yield();
	*(float *)data->outputs[0] = 7;
	return LT_OK;
}

TEST(a_graph_goes_on_beside_a_host_call_that_overlaps)
{
#ifdef __SANITIZE_THREAD__
	SKIP("the cell is a race on purpose");
#endif
	int32_t cell = 0;
	lt_tensor *flag = lt_wrap(&cell, sizeof(cell), LT_SHAPE(1), LT_I32, NULL), *out;
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	out = lt_empty(LT_SHAPE(1), LT_F32, ON_HOST);
	assert_ok(lt_call_host(await_cell, &cell, NULL, 0, &out, 1,
			       LT_HOST(.is_capturable = true, .overlaps = true)));
	assert_ok(lt_add_(flag, lt_int(1)));
	out = lt_neg(out);
	graph = lt_capture_end(&out, 1);
	assert_ok(lt_graph_run(graph, NULL, 0, &out, 1));
	assert_values(out, -7);
	lt_graph_free(graph);
}

static lt_status count_leaves(lt_status status, void *context)
{
	lt_tensor **leaves = context;

	return lt_error_set(LT_ERR_LIMIT, "%d gradients",
			    lt_has_grad(leaves[0]) + lt_has_grad(leaves[1]));
}

static lt_status ask_for_count(lt_tensor *grad, void *leaves)
{
	return lt_at_backward_end(count_leaves, leaves);
}

TEST(a_hook_can_ask_for_a_call_at_the_end_of_its_pass)
{
	assert_fails(lt_at_backward_end(count_leaves, NULL), LT_ERR_STATE, "not in a backward");
	for (int i = 0; i < 2; i++) {
		lt_tensor *leaves[] = { as_leaf(pair(1, 2)), as_leaf(pair(3, 4)) };

		assert_ok(lt_set_grad_hook(leaves[i], ask_for_count, leaves));
		assert_fails(lt_backward(lt_sum(lt_mul(leaves[0], leaves[1]), LT_ALL_AXES, false)),
			     LT_ERR_LIMIT, "2 gradients");
	}
}

struct watch {
	int calls;
	lt_tensor *earlier_layer;
	bool earlier_had_grad;
};

static lt_status double_grad(lt_tensor *grad, void *context)
{
	struct watch *watch = context;

	watch->calls++;
	watch->earlier_had_grad = lt_has_grad(watch->earlier_layer);
	return lt_mul_(grad, lt_int(2));
}

static lt_status refuse_grad(lt_tensor *grad, void *context)
{
	return lt_error_set(LT_ERR_LIMIT, "too steep");
}

static lt_tensor *two_layers(lt_tensor *first, lt_tensor *second)
{
	return lt_sum(lt_mul(lt_mul(lt_neg(first), second), second), LT_ALL_AXES, false);
}

TEST(a_hook_sees_the_whole_gradient_while_the_pass_goes_on)
{
	lt_tensor *first = TENSOR(LT_F32, LT_SHAPE(2), 1, 2);
	lt_tensor *second = TENSOR(LT_F32, LT_SHAPE(2), 3, 4), *before;
	struct watch watch = { 0, first };

	assert_fails(lt_set_grad_hook(second, double_grad, &watch), LT_ERR_STATE,
		     "does not require a gradient");
	assert_ok(lt_set_requires_grad(first, true));
	assert_ok(lt_set_requires_grad(second, true));
	assert_ok(lt_set_grad_hook(second, double_grad, &watch));
	assert_ok(lt_backward(two_layers(first, second)));
	assert_int_equal(watch.calls, 1);
	assert_false(watch.earlier_had_grad);
	before = lt_grad(second);
	assert_values(before, -12, -32);

	assert_ok(lt_backward_from(second, TENSOR(LT_F32, LT_SHAPE(2), 1, 1), NULL));
	assert_values(lt_grad(second), -10, -30);
	assert_values(before, -12, -32);
	assert_ok(lt_set_grad_hook(second, refuse_grad, NULL));
	assert_fails(lt_backward(two_layers(first, second)), LT_ERR_LIMIT, "too steep");
	assert_values(lt_grad(first), -9, -16);
	assert_ok(lt_set_grad_hook(second, NULL, NULL));
	assert_ok(lt_backward(two_layers(first, second)));
	assert_int_equal(watch.calls, 2);
}

TEST(a_hook_is_given_each_gradient_once)
{
	/* Bit n of `hooked` says whether pass n has the hook. The last one always has. */
	for (int hooked = 8; hooked < 16; hooked++) {
		lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 0, 0);
		struct watch watch = { 0, x };

		assert_ok(lt_set_requires_grad(x, true));
		for (int round = 0; round < 2; round++) {
			for (int pass = 0; pass < 4; pass++) {
				assert_ok(lt_set_grad_hook(
					x, hooked >> pass & 1 ? double_grad : NULL, &watch));
				assert_ok(lt_backward_from(
					x, TENSOR(LT_F32, LT_SHAPE(2), 1 << pass, -1), NULL));
			}
			assert_values(lt_grad(x), 30, -8);
			assert_ok(lt_set_grad(x, LT_NONE));
		}
	}
}

static lt_status halve_grad(lt_tensor *grad, void *context)
{
	return lt_div_(grad, lt_int(2));
}

TEST(a_graph_holds_the_ops_of_a_hook)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 3)), *grad;
	lt_graph *graph;

	assert_ok(lt_set_grad_hook(x, halve_grad, NULL) || lt_capture_begin() ||
		  lt_backward(lt_mul(x, x)));
	grad = lt_grad(x);
	graph = lt_capture_end(&grad, 1);
	assert_ok(lt_copy_(lt_detach(x), lt_int(5)) || lt_graph_run(graph, NULL, 0, &grad, 1));
	assert_values(grad, 5);
	lt_graph_free(graph);
}

TEST(a_leaf_that_was_frozen_has_its_hook_back)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 5);
	struct watch watch = { 0, x };

	assert_ok(lt_set_requires_grad(x, true) || lt_set_grad_hook(x, double_grad, &watch));
	assert_ok(lt_set_requires_grad(x, false) || lt_set_requires_grad(x, true));
	assert_ok(lt_backward(x));
	assert_values(lt_grad(x), 2);
}

static void count_task(int64_t index, void *counts)
{
	((atomic_int *)counts)[index]++;
}

TEST(a_parallel_loop_runs_each_task_once)
{
	atomic_int counts[101] = { 0 };

	assert_ok(lt_parallel_for("cpu", 100, count_task, counts));
	for (int i = 0; i <= 100; i++)
		assert_int_equal(counts[i], i < 100);
	assert_fails(lt_parallel_for("reference", 1, count_task, counts), LT_ERR_DEVICE,
		     "no threads");
}
