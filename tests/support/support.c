/* SPDX-License-Identifier: MIT */
/* What the C tests share. */
#include "support.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static lt_scope test_scope;
static uint64_t random_state;

const char *tested_device(void)
{
	const char *name = getenv("LT_DEVICE");

	return name && *name ? name : "cpu";
}

void skip_when_emulated(void)
{
	if (strstr(lt_device_description(tested_device()), "stand-in"))
		SKIP("too large for the CUDA stand-in");
	if (getenv("TEST_EMULATED"))
		SKIP("too large for an emulated processor");
}

void skip_on_lavapipe(void)
{
	if (strstr(lt_device_description(tested_device()), "llvmpipe"))
		SKIP("too large for lavapipe");
}

void skip_without_dlpack(void)
{
	if (strstr(tested_device(), "vulkan"))
		SKIP("DLPack cannot reach Vulkan's memory");
}

bool flushes_subnormals(lt_dtype dtype)
{
	bool is_double = dtype == LT_F64;
	const uint64_t least = 1;
	const uint32_t least_single = 1;
	const bool *is_seen;
	lt_tensor *x;

	if ((!is_double && dtype != LT_F32 && dtype != LT_BF16) ||
	    !strstr(lt_device_description(tested_device()), "may flush subnormals"))
		return false;
	x = lt_from_data(is_double ? (const void *)&least : &least_single, LT_SHAPE(1),
			 is_double ? LT_F64 : LT_F32, NULL);
	/* NVIDIA's driver keeps them in a sum, and flushes them in a comparison. */
	is_seen = lt_data(lt_gt(lt_add(x, x), lt_int(0)));
	assert_made(is_seen);
	return !*is_seen;
}

static struct CMUnitTest tests[256];
static size_t test_count;

void add_test(struct CMUnitTest test)
{
	assert_true(test_count < ARRAY_SIZE(tests));
	tests[test_count++] = test;
}

int run_all_tests(CMFixtureFunction before_all, CMFixtureFunction after_all)
{
	const char *share = getenv("TEST_SHARE");
	size_t kept = 0, first, step;
	char *slash;

	first = strtoul(share ? share : "0/1", &slash, 10);
	step = *slash ? strtoul(slash + 1, NULL, 10) : 1;
	for (size_t i = first; i < test_count && step; i += step)
		tests[kept++] = tests[i];
	return _cmocka_run_group_tests("tests", tests, kept, before_all, after_all);
}

__attribute__((weak)) int main(void)
{
	return run_all_tests(NULL, NULL);
}

int test_setup(void **state)
{
	const char *seed = getenv("TEST_SEED");

	random_state = seed ? strtoull(seed, NULL, 10) : 0;
	for (const char *name = *state; *name; name++)
		random_state = random_state * 131 + (unsigned char)*name;
	lt_error_clear();
	lt_set_grad_enabled(true);
	test_scope = lt_scope_open();
	return lt_use_device(tested_device());
}

int test_teardown(void **state)
{
	lt_scope_close(test_scope);
	return 0;
}

#define FAIL_AT(file, line, ...) (print_error(__VA_ARGS__), print_error("\n"), _fail(file, line))

void check_ok(bool ok, const char *file, int line)
{
	if (!ok)
		FAIL_AT(file, line, "the call failed: %s", lt_error_message());
}

void check_error(bool failed, lt_status status, const char *text, const char *file, int line)
{
	if (!failed || lt_error_status() != status || !strstr(lt_error_message(), text))
		FAIL_AT(file, line, "expected error %d with \"%s\"; have %d \"%s\"", status, text,
			lt_error_status(), lt_error_message());
	lt_error_clear();
}

/* Copies the elements into a new array of `dtype`, which must be 8 bytes wide. */
static void *elements_of(const lt_tensor *x, lt_dtype dtype, const char *file, int line)
{
	size_t count = 0;
	void *elements;

	check_ok(!lt_copy_out(x, dtype, NULL, &count), file, line);
	elements = calloc(count + 1, 8);
	check_ok(!lt_copy_out(x, dtype, elements, &count), file, line);
	return elements;
}

static bool is_close(double actual, double expected, double relative, double absolute)
{
	if (!isfinite(expected))
		return actual == expected || (isnan(actual) && isnan(expected));
	return fabs(actual - expected) <= absolute + relative * fabs(expected);
}

void check_values(const lt_tensor *x, const double *values, size_t count, const char *file,
		  int line)
{
	double *actual = elements_of(x, LT_F64, file, line);

	_assert_int_equal(lt_numel(x), count, file, line);
	for (size_t i = 0; i < count; i++)
		if (!is_close(actual[i], values[i], 0, 0))
			FAIL_AT(file, line, "element %zu is %.17g, not %.17g", i, actual[i],
				values[i]);
	free(actual);
}

void check_shape(const lt_tensor *x, lt_shape shape, const char *file, int line)
{
	char text[200];

	check_ok(x, file, line);
	if (!lt_shape_equal(lt_shape_of(x), shape))
		FAIL_AT(file, line, "wrong shape: %s", lt_to_string(x, text, sizeof(text)));
}

void check_close(const lt_tensor *actual, const lt_tensor *expected, double relative,
		 double absolute, const char *file, int line)
{
	lt_dtype wide = is_float(lt_dtype_of(expected)) ? LT_F64 : LT_I64;
	union {
		double f;
		long long i;
	} *have = elements_of(actual, wide, file, line),
	  *want = elements_of(expected, wide, file, line);
	char text[200];

	check_shape(actual, lt_shape_of(expected), file, line);
	_assert_string_equal(lt_dtype_name(lt_dtype_of(actual)),
			     lt_dtype_name(lt_dtype_of(expected)), file, line);
	for (int64_t i = 0, count = lt_numel(actual); i < count; i++) {
		if (wide == LT_I64 && have[i].i != want[i].i)
			FAIL_AT(file, line, "%s: element %ld is %lld, not %lld",
				lt_to_string(actual, text, sizeof(text)), (long)i, have[i].i,
				want[i].i);
		if (wide == LT_F64 && !is_close(have[i].f, want[i].f, relative, absolute))
			FAIL_AT(file, line, "%s: element %ld is %.17g, not %.17g",
				lt_to_string(actual, text, sizeof(text)), (long)i, have[i].f,
				want[i].f);
	}
	free(have);
	free(want);
}

bool is_float(lt_dtype dtype)
{
	return dtype >= LT_F16 && dtype <= LT_F64;
}

lt_tensor *on_reference(const lt_tensor *x)
{
	return x == LT_NONE ? LT_NONE : lt_to_device(x, "reference");
}

lt_tensor *as_leaf(lt_tensor *x)
{
	assert_ok(lt_set_requires_grad(x, true));
	return x;
}

lt_memory_stats stats_of(const char *device)
{
	lt_memory_stats stats = { .size = sizeof(stats) };

	assert_ok(lt_memory_get_stats(device, &stats));
	return stats;
}

void count_deletion(void *count)
{
	++*(atomic_int *)count;
}

void run_on_threads(int count, void *(*body)(void *argument), void *argument)
{
	pthread_t threads[8];
	void *result;

	assert_in_range(count, 1, ARRAY_SIZE(threads));
	for (int i = 0; i < count; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, body, argument), 0);
	for (int i = 0; i < count; i++) {
		assert_int_equal(pthread_join(threads[i], &result), 0);
		assert_null(result);
	}
}

/* Joins the high halves of two steps of a linear congruential generator. */
static uint64_t random_bits(void)
{
	uint64_t bits = 0;

	for (int half = 0; half < 2; half++) {
		random_state = random_state * 6364136223846793005u + 1442695040888963407u;
		bits = bits << 32 | random_state >> 32;
	}
	return bits;
}

int64_t random_int(int64_t low, int64_t high)
{
	return low + (int64_t)(random_bits() % (uint64_t)(high - low + 1));
}

lt_dtype random_dtype(void)
{
	return (lt_dtype)random_int(LT_BOOL, LT_F64);
}

lt_dtype random_float_dtype(void)
{
	return (lt_dtype)random_int(LT_F16, LT_F64);
}

lt_shape random_shape(int min_rank, int max_rank, int64_t min_extent, int64_t max_extent)
{
	lt_shape shape = { .ndim = (int)random_int(min_rank, max_rank) };

	for (int i = 0; i < shape.ndim; i++)
		shape.dims[i] = random_int(min_extent, max_extent);
	return shape;
}

lt_tensor *random_tensor(lt_shape shape, lt_dtype dtype)
{
	lt_tensor *x = lt_empty(shape, dtype, NULL);
	int64_t count = lt_shape_numel(shape);
	union {
		double f;
		uint64_t u;
	} *values = calloc(count + 1, sizeof(*values));
	lt_status status;

	for (int64_t i = 0; i < count; i++) {
		if (is_float(dtype))
			values[i].f = (double)(random_bits() >> 11) * 0x1p-51 - 2;
		else
			values[i].u = random_bits() >> (dtype == LT_BOOL ? 63 : 0);
	}
	status = lt_copy_in(x, is_float(dtype) ? LT_F64 : LT_U64, values, count);
	free(values);
	assert_ok(status);
	return x;
}

lt_tensor *random_layout(const lt_tensor *x)
{
	lt_shape shape = lt_shape_of(x), room = shape;
	lt_axes order = { .count = shape.ndim };
	int64_t steps[LT_MAX_RANK], margins[LT_MAX_RANK];
	lt_scope scope = lt_scope_open();
	bool plain = random_int(0, 2) == 0;
	lt_tensor *result;

	for (int i = 0; i < shape.ndim; i++) {
		int other = (int)random_int(0, i);

		order.axes[i] = order.axes[other];
		order.axes[other] = i;
	}
	for (int i = 0; i < shape.ndim; i++) {
		steps[i] = plain ? 1 : (int64_t[]){ 1, 1, 1, -1, 2, -2 }[random_int(0, 5)];
		margins[i] = plain ? 0 : random_int(0, 1);
		room.dims[order.axes[i]] = shape.dims[i] * llabs(steps[i]) + margins[i];
	}
	/* The gaps hold a value that shows if a kernel reads them. */
	result = lt_permute(lt_full(is_float(lt_dtype_of(x)) ? lt_float(NAN) : lt_int(1), room,
				    lt_dtype_of(x), LT_PLACE(.device = lt_device_of(x))),
			    order);
	for (int i = 0; i < shape.ndim; i++) {
		result = lt_slice(result, i, margins[i], INT64_MAX, 1);
		result = steps[i] > 0 ? lt_slice(result, i, 0, INT64_MAX, steps[i]) :
					lt_slice(result, i, -1, INT64_MIN, steps[i]);
	}
	assert_ok(lt_copy_(result, lt_detach(x)));
	return lt_scope_return(scope, result);
}
