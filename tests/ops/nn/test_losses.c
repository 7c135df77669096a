/* SPDX-License-Identifier: MIT */
/* The elementwise losses, the small ops that go with them, and the LSTM over a sequence. */
#include <math.h>

#include "support.h"

#define VECTOR(...) TENSOR(LT_F32, LT_SHAPE(ARRAY_SIZE(((double[]){ __VA_ARGS__ }))), __VA_ARGS__)
#define assert_near(x, ...) assert_close(x, VECTOR(__VA_ARGS__), 1e-6, 1e-7)

TEST(each_loss_has_its_formulas_values)
{
	const lt_loss_options *each = LT_LOSS(.reduction = LT_REDUCE_NONE);
	lt_tensor *x = VECTOR(0, 0.25, 1), *target = VECTOR(1, 0, 0.5),
		  *logits = VECTOR(-200, 0, 200);

	assert_near(lt_l1_loss(x, target, each), 1, 0.25, 0.5);
	assert_near(lt_huber_loss(x, target, 0.5, each), 0.375, 0.03125, 0.125);
	assert_near(lt_binary_cross_entropy(x, target, lt_int(2), each), 200, -2 * log(0.75), 100);
	assert_near(lt_binary_cross_entropy_with_logits(logits, target, LT_NONE, lt_int(3), each),
		    600, log(2), 100);
	assert_near(lt_kl_div(VECTOR(-1, -INFINITY, -2), target, false, each), 1, 0,
		    1 - log(2) / 2);
	assert_values(lt_nll_loss(logits, lt_int(0), LT_NONE, NULL), 200);
	assert_near(lt_normalize(VECTOR(3, -4), LT_ALL_AXES, 2, 0), 0.6, -0.8);
	assert_values(lt_one_hot(TENSOR(LT_I32, LT_SHAPE(2), 2, 0), 3), 0, 0, 1, 1, 0, 0);
}

TEST(multinomial_draws_only_positions_that_have_a_weight)
{
	lt_generator *random = lt_generator_new(1);
	lt_tensor *weights = VECTOR(0, 3e38, 0, 3e38, 0);

	assert_values(lt_sort(lt_multinomial(random, weights, 2, false), 0, false, NULL), 1, 3);
	assert_values(lt_unique(lt_multinomial(random, weights, 64, true), NULL, NULL, NULL), 1, 3);
	assert_refused(lt_multinomial(random, weights, 3, false), LT_ERR_INDEX, "too few above 0");
	lt_generator_free(random);
}

enum { STEPS = 3, BATCH = 2, WIDTH = 5, OPERANDS = 4 };

static lt_tensor *by_cells(lt_tensor *const *x, lt_tensor **cell)
{
	lt_tensor *hiddens[STEPS + 1] = { x[1] };

	*cell = x[2];
	for (int step = 0; step < STEPS; step++)
		hiddens[step + 1] = lt_lstm_cell(lt_select(x[0], 0, step), hiddens[step], *cell,
						 x[3], LT_NONE, cell);
	return lt_stack(hiddens + 1, STEPS, 0);
}

TEST(an_lstm_and_its_gradients_are_those_of_its_cells)
{
	const lt_shape shapes[] = { LT_SHAPE(STEPS, BATCH, 4 * WIDTH), LT_SHAPE(BATCH, WIDTH),
				    LT_SHAPE(BATCH, WIDTH), LT_SHAPE(4 * WIDTH, WIDTH) };

	/* The loss uses the hidden states, the last cell, or both. */
	for (int used = 1; used <= 3; used++) {
		lt_tensor *x[2][OPERANDS], *hiddens[2], *cells[2];

		for (int i = 0; i < OPERANDS; i++) {
			x[0][i] = random_tensor(shapes[i], LT_F32);
			x[1][i] = as_leaf(random_layout(x[0][i]));
			as_leaf(x[0][i]);
		}
		hiddens[0] = by_cells(x[0], &cells[0]);
		hiddens[1] = lt_lstm(x[1][0], x[1][1], x[1][2], x[1][3], &cells[1]);
		for (int way = 0; way < 2; way++)
			assert_ok(lt_backward(lt_sum(lt_mul(used & 1 ? hiddens[way] : lt_int(1),
							    used & 2 ? cells[way] : lt_int(1)),
						     LT_ALL_AXES, false)));
		assert_close(hiddens[1], hiddens[0], 1e-5, 1e-5);
		assert_close(cells[1], cells[0], 1e-5, 1e-5);
		for (int i = 0; i < OPERANDS; i++)
			assert_close(lt_grad(x[1][i]), lt_grad(x[0][i]), 1e-4, 1e-4);
	}
}
