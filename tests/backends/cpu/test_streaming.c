/* SPDX-License-Identifier: MIT */
/* Results too large for the CPU's caches, against parts of them that are not. */
#include <string.h>

#include "compare.h"

/* The operand has over 32 MiB of f32, in rows that start at every alignment. */
#define ROWS 2111
#define COLUMNS 4001
#define BAND 19

typedef lt_tensor *function(const lt_tensor *x);

static lt_tensor *large_operand(void)
{
	if (strcmp(tested_device(), "cpu") != 0)
		SKIP("only the CPU has streaming stores");
#ifdef __SANITIZE_THREAD__
	SKIP("the thread sanitizer is slow on so much memory, and does not see streaming stores");
#endif
	return lt_add(random_tensor(LT_SHAPE(ROWS, 1), LT_F32),
		      random_tensor(LT_SHAPE(COLUMNS), LT_F32));
}

/* Checks the first rows, the last rows, and some between. */
static void check_bands(const lt_tensor *y, function *make, const lt_tensor *x)
{
	int64_t last = lt_shape_of(x).dims[0] - BAND, firsts[] = { 0, random_int(0, last), last };

	for (size_t i = 0; i < ARRAY_SIZE(firsts); i++)
		assert_same_bits(lt_slice(y, 0, firsts[i], firsts[i] + BAND, 1),
				 make(lt_slice(x, 0, firsts[i], firsts[i] + BAND, 1)));
}

static lt_tensor *softmax_of_rows(const lt_tensor *x)
{
	return lt_softmax(x, 1);
}

static lt_tensor *sums_of_rows(const lt_tensor *x)
{
	return lt_sum(x, LT_AXES(1), false);
}

static lt_tensor *as_integers(const lt_tensor *x)
{
	return lt_cast(x, LT_I32);
}

TEST(a_large_result_is_its_parts)
{
	function *const functions[] = { lt_tanh, lt_clone, as_integers, softmax_of_rows,
					sums_of_rows };
	lt_tensor *x = large_operand(), *turned = lt_transpose(x, 0, 1);

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		lt_scope scope = lt_scope_open();

		check_bands(functions[i](x), functions[i], x);
		lt_scope_close(scope);
	}
	check_bands(lt_contiguous(turned), lt_contiguous, turned);
}

TEST(a_large_target_may_be_unaligned_or_the_operand)
{
	lt_tensor *x = large_operand(),
		  *line = lt_empty(LT_SHAPE(ROWS * COLUMNS + 2), LT_F32, NULL);
	lt_tensor *y = lt_reshape(lt_slice(line, 0, 1, -1, 1), lt_shape_of(x));
	lt_tensor *ends = lt_slice(line, 0, 0, ROWS * COLUMNS + 2, ROWS * COLUMNS + 1);

	assert_ok(lt_copy_(ends, lt_float(7)));
	assert_ok(lt_exp_into(y, x));
	check_bands(y, lt_exp, x);
	assert_values(ends, 7, 7);
	assert_ok(lt_exp_(x));
	assert_memory_equal(lt_data(x), lt_data(y), sizeof(float) * ROWS * COLUMNS);
}
