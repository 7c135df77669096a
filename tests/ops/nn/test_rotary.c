/* SPDX-License-Identifier: MIT */
/* Rotary embedding. */
#include "compare.h"
#include "differences.h"

/* Row 1 turns the first pair by a right angle, and the second by the angle of (0.6, 0.8). */
#define COS TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 1, 0, 0.6)
#define SIN TENSOR(LT_F32, LT_SHAPE(2, 2), 0, 0, 1, 0.8)

TEST(pairs_are_split_by_halves_or_interleaved_and_the_rest_stays)
{
	lt_tensor *x = TENSOR(LT_F16, LT_SHAPE(2, 5), 5, 10, 15, 20, 7, 5, 10, 15, 20, 7);
	lt_tensor *halves = lt_rotary_embedding(random_layout(x), COS, SIN, LT_NONE, NULL);

	assert_int_equal(lt_dtype_of(halves), LT_F16);
	assert_values(halves, 5, 10, 15, 20, 7, -15, -10, 5, 20, 7);
	assert_values(lt_rotary_embedding(x, COS, SIN, TENSOR(LT_I32, LT_SHAPE(2), 1, 0),
					  LT_ROTARY(.interleaved = true)),
		      -10, 5, -7, 24, 7, 5, 10, 15, 20, 7);
}

TEST(a_graph_takes_new_positions)
{
	lt_tensor *x = random_tensor(LT_SHAPE(3, 2, 6), LT_F32), *cos = COS, *sin = SIN;
	lt_tensor *positions = TENSOR(LT_I64, LT_SHAPE(2), 1, 0), *result;
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	result = lt_neg(
		lt_rotary_embedding(lt_neg(x), cos, sin, lt_capture_input_like(positions), NULL));
	graph = lt_capture_end(&result, 1);
	assert_ok(lt_graph_run(graph, &positions, 1, &result, 1));
	assert_same(result, lt_rotary_embedding(x, cos, sin, positions, NULL));
	lt_graph_free(graph);
}

FUNCTION(by_halves, lt_rotary_embedding(x[0], x[1], x[2], LT_NONE, NULL))
FUNCTION(from_tables, lt_rotary_embedding(x[0], x[1], x[2], TENSOR(LT_I64, LT_SHAPE(3), 2, 0, 2),
					  LT_ROTARY(.interleaved = true)))

TEST(all_three_operands_have_gradients)
{
	assert_gradients(by_halves, LT_SHAPE(2, 3, 5), LT_SHAPE(3, 2), LT_SHAPE(3, 2));
	assert_gradients(from_tables, LT_SHAPE(2, 3, 4), LT_SHAPE(4, 2), LT_SHAPE(4, 2));
}

TEST(operands_are_checked_and_may_be_empty)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2, 4), LT_F32, NULL), *none = lt_slice(COS, 1, 0, 0, 1);

	assert_same(lt_rotary_embedding(x, none, none, LT_NONE, NULL), x);
	assert_shape(lt_rotary_embedding(lt_slice(x, 0, 0, 0, 1), COS, SIN, lt_int(1), NULL),
		     LT_SHAPE(0, 4));
	assert_refused(lt_rotary_embedding(x, x, x, LT_NONE, NULL), LT_ERR_SHAPE, "half of `x`");
	assert_refused(lt_rotary_embedding(x, COS, none, LT_NONE, NULL), LT_ERR_SHAPE,
		       "`sin` [2, 0]");
	assert_refused(lt_rotary_embedding(x, COS, SIN, lt_int(2), NULL), LT_ERR_INDEX, "index 2");
	assert_refused(lt_rotary_embedding(x, COS, SIN, lt_int(-1), NULL), LT_ERR_INDEX,
		       "index -1");
	assert_refused(lt_rotary_embedding(x, COS, SIN, TENSOR(LT_I32, LT_SHAPE(3), 0, 0, 0), NULL),
		       LT_ERR_SHAPE, "`positions`");
}
