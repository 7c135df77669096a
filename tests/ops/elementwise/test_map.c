/* SPDX-License-Identifier: MIT */
/* Every row of the op table, on the CPU against the reference. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "op_checks.h"

/* Returns the reference's result, or NULL if the op does not take these dtypes. */
static lt_tensor *expected_result(const struct op *op, lt_tensor **x)
{
	lt_tensor *copies[3] = { 0 }, *expected;

	current = op;
	for (int i = 0; i < op->arity && i < 3; i++)
		copies[i] = on_reference(x[i]);
	expected = op->make(copies);
	if (!expected)
		assert_refused(op->make(x), LT_ERR_DTYPE, op->name);
	return expected;
}

/* Checks the op's three forms. Returns false if the op does not take the dtypes. */
static bool check_forms(const struct op *op, lt_shape shape, lt_dtype dtype, bool mixed)
{
	lt_tensor *x[3] = { 0 }, *expected, *result, *out;

	for (int i = 0; i < op->arity; i++)
		x[i] = random_layout(
			random_tensor(random_int(0, 1) ? shape : random_narrowing(shape),
				      mixed && random_int(0, 1) ? random_dtype() : dtype));
	expected = expected_result(op, x);
	if (!expected)
		return false;
	result = op->make(x);
	assert_result(op, x, result, expected);

	out = random_layout(lt_zeros(lt_shape_of(result), lt_dtype_of(result), NULL));
	assert_ok(op->into(out, x));
	assert_same(out, result);
	if (lt_dtype_of(x[0]) == lt_dtype_of(result) && lt_numel(x[0]) &&
	    lt_shape_equal(lt_shape_of(x[0]), lt_shape_of(result))) {
		assert_ok(op->in_place(x));
		assert_same(x[0], result);
	}
	return true;
}

static void check_small_operands(const struct op *op)
{
	int accepted = 0;

	for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++)
		accepted += check_forms(op, random_shape(0, 4, 1, 5), dtype, false);
	for (int round = 0; round < 4; round++)
		check_forms(op, random_shape(0, 4, round != 0, 5), random_dtype(), true);
	assert_true(accepted);
}

TEST_ROWS(small_operands_match_the_reference_in_every_form, check_small_operands)

OP_TEST(large_operands_match_the_reference_in_every_form)
{
	FOR_ROUNDS(round, 40) {
		check_forms(&ops[random_int(0, ARRAY_SIZE(ops) - 1)], random_large_shape(60000),
			    random_dtype(), true);
	}
	current = NULL;
}

/* One case of `x` gives the same bits at every position of a row of that length. */
static void check_positions(const struct op *op, lt_tensor **x, const lt_tensor *result,
			    int64_t length)
{
	int64_t at = random_int(0, lt_numel(result) - 1);
	size_t size = lt_dtype_size(lt_dtype_of(result));
	const char *have, *want = (const char *)lt_data(result) + at * size;
	lt_tensor *filled[3];

	for (int j = 0; j < op->arity && j < 3; j++)
		filled[j] = lt_clone(lt_expand(lt_slice(x[j], 0, at, at + 1, 1), LT_SHAPE(length)));
	have = lt_data(op->make(filled));
	assert_made(have);
	assert_memory_equal(have, want, size);
	assert_false(memcmp(have, have + size, (length - 1) * size));
}

/* Each pair of special values meets, beside a third that differs from one time to the next. */
static void check_special_values_of(const struct op *op, lt_dtype dtype)
{
	lt_tensor *values = special_values(dtype), *x[3], *expected, *result;
	int64_t count = lt_numel(values), rows = op->arity > 1 ? count : 1, cases = rows * count;
	int64_t thirds[32 * 32];

	assert_true(cases <= (int64_t)ARRAY_SIZE(thirds));
	if (flushes_subnormals(dtype))
		values = lt_mul(values, lt_ge(lt_abs(values),
					      lt_float(dtype == LT_F64 ? DBL_MIN : FLT_MIN)));
	for (int64_t i = 0; i < cases; i++)
		thirds[i] = random_int(0, count - 1);
	x[0] = lt_reshape(lt_expand(values, LT_SHAPE(rows, count)), LT_SHAPE(cases));
	x[1] = op->arity < 2 ?
		       NULL :
		       lt_reshape(lt_transpose(lt_expand(values, LT_SHAPE(rows, count)), 0, 1),
				  LT_SHAPE(cases));
	x[2] = op->arity < 3 ?
		       NULL :
		       lt_take(values, 0, lt_from_data(thirds, LT_SHAPE(cases), LT_I64, NULL));
	expected = expected_result(op, x);
	if (!expected)
		return;
	result = op->make(x);
	assert_result(op, x, result, expected);
	for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++)
		check_positions(op, x, result, awkward_lengths[i]);
}

static void check_special_values(const struct op *op)
{
	for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++)
		check_special_values_of(op, dtype);
}

TEST_ROWS(special_values_are_right_and_the_same_at_every_position, check_special_values)

static void check_fakes(const struct op *op)
{
	lt_dtype dtype = !strcmp(op->rule, "FLOAT") ? LT_F32 : LT_U64;
	lt_tensor *fake = lt_empty(LT_SHAPE(2, 3), dtype, LT_PLACE(.device = "fake"));
	lt_tensor *result = op->make((lt_tensor *[]){ fake, fake, fake });

	assert_shape(result, LT_SHAPE(2, 3));
	assert_string_equal(lt_device_of(result), "fake");
}

OP_TEST(every_row_takes_fake_tensors)
{
	for (size_t part = 0; part < PARTS; part++)
		check_rows(check_fakes, part);
}

TEST(the_forms_with_a_target_allocate_nothing)
{
	lt_tensor *reals = random_tensor(LT_SHAPE(64, 64), LT_F32), *words = lt_cast(reals, LT_U64);
	lt_tensor *out = lt_clone(reals), *terms[12];
	lt_generator *generator = lt_generator_new(0);
	uint64_t before = stats_of(tested_device()).allocations;

	for (const struct op *op = ops; op < ops + OP_COUNT; op++) {
		lt_tensor *x = strcmp(op->rule, "FLOAT") != 0 ? words : reals,
			  *three[] = { x, x, x };

		assert_ok(op->in_place(three) || op->into(out, three));
	}
	for (size_t i = 0; i < ARRAY_SIZE(terms); i++)
		terms[i] = reals;
	assert_ok(lt_add_n_(out, terms, ARRAY_SIZE(terms)) ||
		  lt_isclose_(out, reals, 0, 0, false) || lt_dropout_(generator, out, 0.5));
	assert_int_equal(stats_of(tested_device()).allocations, before);
	lt_generator_free(generator);
}

/* The threefry2x32 20 lines of Random123's tests/kat_vectors. */
TEST(threefry_gives_the_published_answers)
{
	static const uint64_t counters[] = { 0, UINT64_MAX, 0x85a308d3243f6a88 };
	static const uint64_t keys[] = { 0, UINT64_MAX, 0x0370734413198a2e };
	static const uint64_t answers[] = { 0x99ba4efe6b200159, 0xbb002be71cb996fc,
					    0x483df7a0c4923a9c };

	assert_same(lt_threefry(lt_from_data(counters, LT_SHAPE(3), LT_U64, NULL),
				lt_from_data(keys, LT_SHAPE(3), LT_U64, NULL)),
		    lt_from_data(answers, LT_SHAPE(3), LT_U64, NULL));
}

TEST(positions_count_on_across_tiles)
{
	lt_generator *ours = lt_generator_new(7), *theirs = lt_generator_new(7);

	for (int round = 0; round < 4; round++) {
		lt_shape shape = random_large_shape(40000);

		assert_same(lt_rand(ours, shape, LT_F32, NULL),
			    lt_rand(theirs, shape, LT_F32, LT_PLACE(.device = "reference")));
	}
	lt_generator_free(ours);
	lt_generator_free(theirs);
}

/* The mask has long stretches that are all false, mixed, and all true. */
TEST(long_rows_are_selected_in_any_dtype)
{
	FOR_ROUNDS(round, 13) {
		lt_dtype dtype = LT_BOOL + round;
		lt_shape shape = LT_SHAPE(3, random_int(200, 300));
		lt_tensor *x = random_tensor(shape, dtype), *mask = random_tensor(shape, LT_BOOL);
		lt_tensor *row = random_tensor(LT_SHAPE(shape.dims[1]), dtype), *filled;

		assert_ok(lt_copy_(lt_slice(mask, 1, 0, 64, 1), lt_bool(false)));
		assert_ok(lt_copy_(lt_slice(mask, 1, 128, 192, 1), lt_bool(true)));
		assert_same(lt_where(mask, x, row),
			    lt_where(on_reference(mask), on_reference(x), on_reference(row)));
		filled = lt_masked_fill(on_reference(x), on_reference(mask), lt_bool(true));
		assert_ok(lt_masked_fill_(x, mask, lt_bool(true)));
		assert_same(x, filled);
	}
}

TEST(long_rows_are_compared_in_any_dtype)
{
	FOR_ROUNDS(round, 13) {
		lt_shape shape = LT_SHAPE(random_int(130, 200));
		lt_tensor *x = random_tensor(shape, LT_BOOL + round);
		lt_tensor *y = random_tensor(shape, LT_BOOL + round);

		assert_same(lt_lt(x, y), lt_lt(on_reference(x), on_reference(y)));
		assert_same(lt_ge(x, lt_bool(true)), lt_ge(on_reference(x), lt_bool(true)));
	}
}

/* Each extent on either side takes another kernel: for pixels, steps, short rows or squares. */
TEST(copies_between_layouts_keep_every_element)
{
	static const lt_dtype dtypes[] = { LT_U8, LT_I16, LT_I32, LT_I64 };
	static const int64_t widths[] = { 2, 3, 4, 7, 19, 37 };

	FOR_ROUNDS(round, 24) {
		int64_t width = widths[round / 4];
		lt_tensor *x =
			random_tensor(LT_SHAPE(random_int(130, 150), width), dtypes[round % 4]);
		lt_tensor *planes = lt_contiguous(lt_t(x));

		assert_same(planes, lt_t(on_reference(x)));
		assert_same(lt_contiguous(lt_t(planes)), x);
		assert_same(lt_roll(x, LT_AXES(1), (int64_t[]){ 1 }),
			    lt_roll(on_reference(x), LT_AXES(1), (int64_t[]){ 1 }));
	}
}

/* These take many tiles, of which the last is short, and some load an input only once. */
TEST(an_operand_that_repeats_along_any_axes_is_read_at_each_place)
{
	FOR_ROUNDS(round, 16) {
		const lt_dtype dtype = round % 2 ? LT_I32 : LT_I64;
		lt_shape shape =
			LT_SHAPE(random_int(150, 200), random_int(2, 9), random_int(9, 17));
		lt_shape fewer = shape;
		lt_tensor *x = random_tensor(shape, dtype), *y, *expected;

		for (int axis = 0; axis < 3; axis++)
			fewer.dims[axis] = round >> (axis + 1) & 1 ? 1 : shape.dims[axis];
		y = random_layout(random_tensor(fewer, dtype));
		expected = lt_bitwise_xor(on_reference(x), on_reference(y));
		assert_same(lt_bitwise_xor(y, random_layout(x)), expected);
		assert_ok(lt_bitwise_xor_(x, y));
		assert_same(x, expected);
	}
}

/*
 * A tile here is one row, so the column is cast one element at a time, unless that is the result.
 */
TEST(a_column_is_cast_for_each_long_row)
{
	lt_tensor *x = random_tensor(LT_SHAPE(3, 5000), LT_I32);
	lt_tensor *column = random_tensor(LT_SHAPE(3, 1), LT_I8);

	assert_same(lt_sub(x, column), lt_sub(on_reference(x), on_reference(column)));
	assert_ok(lt_copy_(x, column));
	assert_same(x, lt_expand(lt_cast(on_reference(column), LT_I32), lt_shape_of(x)));
}

TEST(overlapping_operands_are_read_first)
{
	for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++) {
		int64_t length = awkward_lengths[i], side = length < 150 ? length : 150;
		lt_tensor *a = random_tensor(LT_SHAPE(side, side), LT_I32), *before = lt_clone(a);

		assert_ok(lt_add_(a, lt_t(a)));
		assert_same(a, lt_add(before, lt_t(before)));
		for (int64_t width = 1; width <= 25; width += 24) {
			a = random_tensor(LT_SHAPE(length + 1, width), LT_I32);
			before = lt_clone(a);
			assert_ok(lt_copy_(lt_slice(a, 0, 1, INT64_MAX, 1),
					   lt_slice(a, 0, 0, -1, 1)));
			assert_same(lt_slice(a, 0, 1, INT64_MAX, 1), lt_slice(before, 0, 0, -1, 1));
		}
	}
}

/* Adam's step is one program whose three outputs are also inputs. */
TEST(several_outputs_in_place_match_the_reference)
{
	for (int round = 0; round < 12; round++) {
		lt_dtype dtype = round % 2 ? LT_F32 : LT_F64;
		lt_shape shape = random_large_shape(round < 10 ? 3000 : 30000);
		lt_tensor *start = random_tensor(shape, dtype), *grad = random_tensor(shape, dtype);
		lt_tensor *weights[] = { random_layout(start), lt_clone(on_reference(start)) };

		for (int i = 0; i < 2; i++) {
			lt_optimizer *adam;

			assert_ok(lt_set_requires_grad(weights[i], true));
			adam = lt_adam(&weights[i], 1, 0.25, NULL);
			for (int step = 1; step < 3; step++) {
				assert_ok(lt_set_grad(weights[i],
						      lt_to_device(step == 1 ? grad : start,
								   lt_device_of(weights[i]))));
				assert_ok(lt_optimizer_step(adam));
			}
			lt_optimizer_free(adam);
		}
		assert_close(weights[0], weights[1], 0, 16 * epsilon_of(dtype));
	}
}

TEST(tails_touch_nothing_past_the_end)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_false(pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE));
	for (lt_dtype dtype = LT_I8; dtype <= LT_F64; dtype++) {
		for (int64_t length = 1; length < 70; length++) {
			size_t bytes = 3 * length * lt_dtype_size(dtype);
			lt_tensor *x = lt_wrap(pages + page - bytes, bytes, LT_SHAPE(length, 3),
					       dtype, NULL);

			assert_ok(lt_copy_(x, lt_int(3)));
			assert_ok(lt_add_(x, x));
			assert_values(lt_max(x, LT_ALL_AXES, false), 6);
			assert_values(lt_min(x, LT_AXES(0), false), 6, 6, 6);
		}
	}
	munmap(pages, 2 * page);
}
