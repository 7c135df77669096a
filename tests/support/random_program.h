/* SPDX-License-Identifier: MIT */
/* Random sequences of ops on a few matrices, which can be run again elsewhere. */
#ifndef LT_TESTS_RANDOM_PROGRAM_H
#define LT_TESTS_RANDOM_PROGRAM_H

#include "compare.h"

#define SLOTS 6
#define SIDE 12

struct statement {
	int kind, target, a, b;
};

static inline struct statement random_statement(void)
{
	return (struct statement){ (int)random_int(0, 20), (int)random_int(0, SLOTS - 1),
				   (int)random_int(0, SLOTS - 1), (int)random_int(0, SLOTS - 1) };
}

static inline lt_tensor *rows_of(const lt_tensor *x, int64_t first, int64_t count)
{
	return lt_slice(x, 0, first, first + count, 1);
}

/* Every slot stays a writable SIDE by SIDE matrix of moderate values, and may alias another. */
static inline lt_status execute(struct statement statement, lt_tensor **slots,
				lt_generator *generator)
{
	lt_tensor *a = slots[statement.a], *b = slots[statement.b],
		  **target = &slots[statement.target];
	const lt_shape square = LT_SHAPE(SIDE, SIDE);

	/* clang-format off */
	switch (statement.kind) {
	case 0: *target = lt_tanh(lt_add(a, b)); break;
	case 1: *target = lt_mul(lt_transpose(a, 0, 1), lt_sigmoid(b)); break;
	case 2: *target = lt_transpose(a, 0, 1); break;
	case 3: *target = lt_tanh(lt_matmul(a, b)); break;
	case 4: *target = lt_sub(a, lt_mean(lt_square(lt_sin(b)), LT_AXES(statement.a % 2), true)); break;
	case 5: *target = lt_cast(lt_mul(lt_cast(a, LT_BF16), lt_float(0.7)), lt_dtype_of(a)); break;
	case 6: *target = lt_softmax(a, statement.b % 2); break;
	case 7: *target = lt_where(lt_lt(a, b), a, lt_rand(generator, square, lt_dtype_of(a), NULL)); break;
	case 8: *target = lt_reshape(lt_neg(lt_reshape(lt_abs(a), LT_SHAPE(4, 3, SIDE))), square); break;
	case 9: *target = lt_cos(lt_cumsum(lt_neg(a), 1, false)); break;
	case 10: *target = lt_gather(a, 1, lt_argsort(lt_abs(b), 1, false)); break;
	case 11: *target = lt_add(a, lt_cast(lt_cast(rows_of(b, 3, 1), LT_F16), lt_dtype_of(a))); break;
	case 12: return lt_sub_(*target, lt_tanh(a));
	case 13: return lt_sin_(*target);
	case 14: return lt_copy_(rows_of(*target, 1, 5), rows_of(a, 0, 5));
	case 15: *target = lt_flip(a, LT_AXES(statement.b % 2)); break;
	case 16: *target = lt_exp(lt_neg(lt_abs(a))); return lt_neg_(lt_flip(*target, LT_AXES(1)));
	case 17: *target = lt_cat((lt_tensor *[]){ lt_sin(rows_of(a, 5, 7)), rows_of(b, 0, 5) }, 2, 0); break;
	case 18: *target = lt_sin(lt_add(lt_t(lt_matmul(a, b)), rows_of(b, 2, 1))); break;
	case 19: return lt_scatter_(*target, 0, lt_argsort(a, 0, true), lt_cos(b));
	default: return lt_maximum_into(*target, a, lt_neg(b));
	}
	/* clang-format on */
	return *target ? LT_OK : lt_error_status();
}

#endif
