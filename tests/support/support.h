/* SPDX-License-Identifier: MIT */
/* What the C tests share. They see the public API only. */
#ifndef LT_TESTS_SUPPORT_H
#define LT_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#include <libtensor/tensor.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ON_HOST LT_PLACE(.device = "cpu")

/*
 * Defines a test function and adds it to the program's list, in the order of the source's lines.
 * The arguments after `name` are the rest of its `struct CMUnitTest`.
 */
#define DEFINE_TEST(name, ...)                                                     \
	static void name(void **state);                                            \
	__attribute__((constructor(1000 + __LINE__))) static void add_##name(void) \
	{                                                                          \
		add_test((struct CMUnitTest){ #name, __VA_ARGS__ });               \
	}                                                                          \
	static void name(__attribute__((unused)) void **state)

/* A test runs in its own scope, on tested_device(), with no error and a seed from its name. */
#define TEST(name) DEFINE_TEST(name, name, test_setup, test_teardown, #name)
#define SKIP(reason) (print_message("skipped: %s\n", reason), skip())

/* Loops `count` times. Each round has a scope of its own, which `break` would leave open. */
#define FOR_ROUNDS(round, count)                                                 \
	for (int round = 0; round < (count); round++)                            \
		for (lt_scope scope_ = lt_scope_open(), *open_ = &scope_; open_; \
		     lt_scope_close(scope_), open_ = NULL)

/* Returns $LT_DEVICE, or "cpu". The tests of ops and gradients serve every back end. */
const char *tested_device(void);

/* Skips a test that would take minutes on the CUDA stand-in or on an emulated processor. */
void skip_when_emulated(void);

/* Skips a test that would take a minute on Vulkan's software device. */
void skip_on_lavapipe(void);

void skip_without_dlpack(void);

/*
 * Returns whether the device flushes subnormal numbers in the compute dtype of `dtype`. It must
 * both say that it may, and do so when tried.
 */
bool flushes_subnormals(lt_dtype dtype);
#define FLUSHES "the device flushes subnormal numbers, so the tests leave them out"

void add_test(struct CMUnitTest test);

/*
 * Runs the program's tests; with TEST_SHARE=i/n, only every n-th from the i-th on. The main() in
 * support.c just calls this, and a program that needs more defines its own.
 */
int run_all_tests(CMFixtureFunction before_all, CMFixtureFunction after_all);

int test_setup(void **state);
int test_teardown(void **state);

/* Makes a tensor on the current device from numbers: TENSOR(LT_F32, LT_SHAPE(2), 1, 2). */
#define TENSOR(dtype, shape, ...) \
	lt_cast(lt_from_data((double[]){ __VA_ARGS__ }, shape, LT_F64, NULL), dtype)

#define assert_ok(status) check_ok(!(status), __FILE__, __LINE__)
#define assert_made(pointer) ((pointer) ? (void)0 : (check_ok(false, __FILE__, __LINE__), abort()))

/* The call failed with `status` and a message that holds `text`. Clears the error. */
#define assert_fails(call, status, text) \
	check_error((call) == (status), status, text, __FILE__, __LINE__)
#define assert_refused(call, status, text) check_error(!(call), status, text, __FILE__, __LINE__)

/* The elements, in row-major order, are exactly these; NaN equals NaN. */
#define assert_values(x, ...)                                                               \
	check_values(x, (double[]){ __VA_ARGS__ }, ARRAY_SIZE(((double[]){ __VA_ARGS__ })), \
		     __FILE__, __LINE__)
#define assert_shape(x, shape) check_shape(x, shape, __FILE__, __LINE__)

/*
 * The tensors must have the same shape and dtype, but may be on any devices. Integers must be
 * equal, and floats within absolute + relative * |expected|.
 */
#define assert_close(actual, expected, relative, absolute) \
	check_close(actual, expected, relative, absolute, __FILE__, __LINE__)
#define assert_same(actual, expected) assert_close(actual, expected, 0, 0)

void check_ok(bool ok, const char *file, int line);
void check_error(bool failed, lt_status status, const char *text, const char *file, int line);
void check_values(const lt_tensor *x, const double *values, size_t count, const char *file,
		  int line);
void check_shape(const lt_tensor *x, lt_shape shape, const char *file, int line);
void check_close(const lt_tensor *actual, const lt_tensor *expected, double relative,
		 double absolute, const char *file, int line);

/*
 * These draws are seeded, and independent of the library's generator. A range includes both ends.
 */
int64_t random_int(int64_t low, int64_t high);
lt_dtype random_dtype(void);
lt_dtype random_float_dtype(void);
lt_shape random_shape(int min_rank, int max_rank, int64_t min_extent, int64_t max_extent);

/*
 * The tensor is row-major and on the current device. Floats lie in [-2, 2), and integers use all
 * their bits.
 */
lt_tensor *random_tensor(lt_shape shape, lt_dtype dtype);

/*
 * Copies `x` on its own device, with the axes reordered, reversed, spaced out and offset at random.
 */
lt_tensor *random_layout(const lt_tensor *x);

bool is_float(lt_dtype dtype);

/* Copies `x` to the reference device. LT_NONE stays LT_NONE. */
lt_tensor *on_reference(const lt_tensor *x);

/* Makes `x` require a gradient, and returns it. */
lt_tensor *as_leaf(lt_tensor *x);

lt_memory_stats stats_of(const char *device);

/* This deleter for lt_wrap() adds one to the atomic_int that its context points to. */
void count_deletion(void *count);

/* Runs `body` on `count` new threads at once, and asserts that each returns NULL. */
void run_on_threads(int count, void *(*body)(void *argument), void *argument);

#endif
