/* SPDX-License-Identifier: MIT */
/* The program's own functions on the tape, and mixed precision. */
#include <pthread.h>

#include "support.h"

static int releases;

static void count_release(void *context)
{
	releases++;
}

#define COUNTED LT_TAPE(.name = "mine", .release = count_release)

static lt_tensor *times_ten(lt_tensor *grad, void *context)
{
	return lt_mul_(grad, lt_int(10)) ? NULL : grad;
}

static lt_tensor *plus_one(lt_tensor *grad, void *context)
{
	return lt_add(grad, lt_int(1));
}

static lt_tensor *summed(lt_tensor *grad, void *context)
{
	return lt_sum(grad, LT_ALL_AXES, false);
}

TEST(filters_get_the_whole_gradient_in_order_and_go_with_the_history)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 1, 2)), *y, *loss;
	lt_scope scope = lt_scope_open();

	releases = 0;
	y = lt_neg(x);
	loss = lt_sum(lt_add(y, lt_square(y)), LT_ALL_AXES, false);
	assert_ok(lt_add_grad_filter(y, times_ten, NULL, COUNTED) ||
		  lt_add_grad_filter(y, plus_one, NULL, COUNTED) || lt_backward(loss));
	assert_values(lt_grad(x), 9, 29);
	assert_int_equal(releases, 0);
	lt_scope_close(scope);
	assert_int_equal(releases, 2);
	assert_fails(lt_add_grad_filter(lt_detach(x), summed, NULL, COUNTED), LT_ERR_STATE,
		     "does not require");
	assert_int_equal(releases, 3);
	assert_ok(lt_add_grad_filter(x, summed, NULL, LT_TAPE(.name = "mine")));
	assert_fails(lt_backward_from(x, x, NULL), LT_ERR_SHAPE, "returned [] for a gradient [2]");
}

TEST(a_filter_that_writes_its_gradient_spoils_no_other)
{
	lt_tensor *a = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 1)),
		  *b = as_leaf(lt_clone(lt_detach(a)));

	assert_ok(lt_add_grad_filter(a, times_ten, NULL, NULL) ||
		  lt_backward(lt_neg(lt_add(a, b))));
	assert_values(lt_grad(a), -10);
	assert_values(lt_grad(b), -1);
}

/* The op gives a count and a * b, and its rule leaves out the gradient of b. */
static lt_status product_rule(const lt_rule_data *data, void *context)
{
	assert_true(data->grads[0] == LT_NONE && data->wanted[0] && data->wanted[1]);
	data->input_grads[0] = lt_mul(data->grads[1], data->saved[0]);
	return context ? lt_error_set(LT_ERR_FORMAT, "on purpose") : LT_OK;
}

static lt_tensor *recorded_product(lt_tensor *a, lt_tensor *b, void *context)
{
	lt_tensor *values[] = { lt_numel_tensor(a), lt_mul(a, b) }, *results[2];

	assert_ok(lt_record_op(product_rule, context, (lt_tensor *[]){ a, b }, 2, &b, 1, values,
			       results, 2, COUNTED));
	assert_false(lt_requires_grad(results[0]));
	return lt_sum(results[1], LT_ALL_AXES, false);
}

TEST(a_recorded_op_has_its_rules_gradient_and_its_saved_values_are_checked)
{
	lt_tensor *a = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 3)),
		  *b = as_leaf(TENSOR(LT_F32, LT_SHAPE(2), 5, 7)), *loss;
	lt_scope scope = lt_scope_open();

	releases = 0;
	assert_ok(lt_backward(recorded_product(a, b, NULL)));
	assert_values(lt_grad(a), 12);
	assert_values(lt_grad(b), 0, 0);
	assert_fails(lt_backward(recorded_product(a, b, &releases)), LT_ERR_FORMAT, "on purpose");
	loss = recorded_product(a, b, NULL);
	assert_ok(lt_add_(lt_detach(b), lt_int(1)));
	assert_fails(lt_backward(loss), LT_ERR_STATE, "an operand of mine has since been written");
	recorded_product(lt_detach(a), lt_detach(b), NULL);
	assert_int_equal(releases, 1);
	lt_scope_close(scope);
	assert_int_equal(releases, 4);
}

struct block {
	lt_tensor *weight;
	lt_generator *random;
	int calls;
};

static lt_tensor *run_block(lt_tensor *const *inputs, size_t count, void *context)
{
	struct block *block = context;

	block->calls++;
	return lt_tanh(lt_dropout(block->random, lt_matmul(inputs[0], block->weight), 0.5));
}

static lt_tensor *run_checkpointed(lt_tensor *const *inputs, size_t count, void *context)
{
	return lt_checkpoint(run_block, context, inputs, count, NULL);
}

static lt_tensor *gradient_through(lt_forward_function *function, struct block *block, lt_tensor *x)
{
	lt_tensor *y = x;

	assert_ok(lt_set_grad(block->weight, LT_NONE) || lt_set_autocast(LT_BF16));
	for (int i = 0; i < 2; i++)
		y = function(&y, 1, block);
	assert_ok(lt_set_autocast(LT_NO_DTYPE) || lt_backward(lt_sum(y, LT_ALL_AXES, false)));
	return lt_grad(block->weight);
}

TEST(a_checkpoint_repeats_its_random_numbers_and_its_precision_also_in_a_graph)
{
	lt_tensor *x = random_tensor(LT_SHAPE(3, 4), LT_F32),
		  *weight = as_leaf(random_tensor(LT_SHAPE(4, 4), LT_F32)), *grad;
	struct block plain = { weight, lt_generator_new(1) },
		     replayed = { weight, lt_generator_new(1) };
	lt_graph *graph;

	grad = gradient_through(run_checkpointed, &replayed, x);
	assert_same(grad, gradient_through(run_block, &plain, x));
	assert_int_equal(replayed.calls, 4);
	assert_ok(lt_capture_begin());
	grad = gradient_through(run_checkpointed, &replayed, x);
	graph = lt_capture_end(&grad, 1);
	for (int run = 0; run < 2; run++) {
		assert_ok(lt_graph_run(graph, NULL, 0, &grad, 1));
		assert_same(grad, gradient_through(run_block, &plain, x));
	}
	lt_graph_free(graph);
	lt_generator_free(plain.random);
	lt_generator_free(replayed.random);
}

static lt_tensor *squared(lt_tensor *const *inputs, size_t count, void *context)
{
	return lt_square(inputs[0]);
}

static void *drop_a_long_chain(void *unused)
{
	lt_tensor *x = as_leaf(lt_ones(LT_SHAPE_0D, LT_F32, LT_PLACE(.device = "fake")));

	for (int i = 0; x && i < 5000; i++) {
		lt_tensor *next = lt_checkpoint(squared, NULL, &x, 1, NULL);

		lt_release(x);
		x = next;
	}
	lt_release(x);
	return x ? NULL : "failed";
}

TEST(a_long_chain_of_checkpoints_needs_no_stack)
{
	pthread_attr_t small;
	pthread_t thread;
	void *failure = NULL;

	assert_false(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 256 * 1024) ||
		     pthread_create(&thread, &small, drop_a_long_chain, NULL) ||
		     pthread_join(thread, &failure));
	assert_null(failure);
	pthread_attr_destroy(&small);
}

TEST(mixed_precision_rounds_the_operands_of_products_and_not_their_sums)
{
	lt_tensor *x = lt_full(lt_float(1 + 0x1p-10), LT_SHAPE(1, 1, 512), LT_F32, NULL);
	lt_tensor *weight = as_leaf(lt_ones(LT_SHAPE(1, 512), LT_F32, NULL)), *results[4], *loss;

	assert_ok(lt_set_autocast(LT_BF16));
	results[0] = lt_linear(x, weight, LT_NONE);
	results[1] = lt_matmul(x, lt_t(weight));
	results[2] = lt_conv_nd(x, lt_unsqueeze(weight, LT_AXES(0)), LT_NONE, NULL);
	results[3] =
		lt_scaled_dot_product_attention(x, x, lt_sum(x, LT_AXES(2), true), LT_NONE, NULL);
	loss = lt_l1_loss(results[0], lt_int(0), NULL);
	assert_ok(lt_backward(loss) || lt_set_autocast(LT_NO_DTYPE));
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		assert_same(results[i], TENSOR(LT_BF16, LT_SHAPE(1, 1, 1), 512));
	assert_same(loss, TENSOR(LT_F32, LT_SHAPE_0D, 512));
	assert_same(lt_grad(weight), lt_ones_like(weight, LT_F32, NULL));
}
