/* SPDX-License-Identifier: MIT */
/*
 * Factorizations, transforms, statistics and archives, once each, so that the sanitizers see them.
 * The values are worked out by hand, and Python's tests compare many more with NumPy's.
 */
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "differences.h"
#include "lists.h"
#include "system.h"

#define MATRIX(rows, columns, ...) TENSOR(LT_F32, LT_SHAPE(rows, columns), __VA_ARGS__)
#define FLOATS(...) VECTOR(LT_F32, __VA_ARGS__)
#define NUMBER(value) TENSOR(LT_F32, LT_SHAPE_0D, value)
#define assert_near(actual, expected) assert_close(actual, expected, 1e-5, 1e-5)

TEST(solutions_and_determinants_by_hand)
{
	lt_tensor *a = MATRIX(2, 2, 1, 2, 3, 4), *sign;

	assert_near(lt_solve(a, FLOATS(5, 11)), FLOATS(1, 2));
	assert_near(lt_solve_triangular(a, FLOATS(5, 8), true), FLOATS(1, 2));
	assert_near(lt_solve_triangular(a, FLOATS(1, 11), false), FLOATS(1, 2));
	assert_near(lt_inv(a), MATRIX(2, 2, -2, 1, 1.5, -0.5));
	assert_near(lt_matrix_power(a, 3), MATRIX(2, 2, 37, 54, 81, 118));
	assert_near(lt_det(a), NUMBER(-2));
	assert_near(lt_slogdet(a, &sign), NUMBER(M_LN2));
	assert_values(sign, -1);
	assert_refused(lt_inv(lt_stack(LIST(a, MATRIX(2, 2, 1, 2, 2, 4)), 0)), LT_ERR_ARGUMENT,
		       "matrix 1 of `x` is singular");
}

/* The signs of orthonormal vectors are LAPACK's choice, so only their magnitudes are compared. */
TEST(factors_by_hand)
{
	lt_tensor *tall = MATRIX(3, 2, 3, 0, 4, 0, 0, 2), *left, *right;

	assert_near(lt_cholesky(MATRIX(2, 2, 4, NAN, 2, 10), false), MATRIX(2, 2, 2, 0, 1, 3));
	assert_refused(lt_cholesky(MATRIX(1, 1, -1), true), LT_ERR_ARGUMENT, "positive definite");
	assert_near(lt_abs(lt_qr(tall, true, &right)),
		    MATRIX(3, 3, 0.6, 0, 0.8, 0.8, 0, 0.6, 0, 1, 0));
	assert_near(lt_abs(right), MATRIX(3, 2, 5, 0, 0, 2, 0, 0));
	assert_near(lt_eigh(MATRIX(2, 2, 9, NAN, 12, 16), &right), FLOATS(0, 25));
	assert_near(lt_abs(right), MATRIX(2, 2, 0.8, 0.6, 0.6, 0.8));
	assert_near(lt_svd(tall, true, &left, &right), FLOATS(5, 2));
	assert_near(lt_abs(left), MATRIX(3, 3, 0.6, 0, 0.8, 0.8, 0, 0.6, 0, 1, 0));
	assert_near(lt_abs(right), MATRIX(2, 2, 1, 0, 0, 1));
	assert_near(lt_pinv(tall, LT_NONE), MATRIX(2, 3, 0.12, 0.16, 0, 0, 0, 0.5));
	assert_values(lt_matrix_rank(tall, lt_float(0.5)), 1);
	assert_near(lt_matrix_norm(tall, 2, false), NUMBER(5));
	assert_near(lt_vector_norm(tall, 2, LT_AXES(0), false), FLOATS(5, 2));
}

TEST(no_empty_or_infinite_matrix_ends_the_process)
{
	lt_tensor *empty = lt_zeros(LT_SHAPE(0, 2), LT_F32, NULL), *left, *right;

	assert_shape(lt_svd(empty, true, &left, &right), LT_SHAPE(0));
	assert_values(right, 1, 0, 0, 1);
	assert_values(lt_qr(lt_t(empty), true, NULL), 1, 0, 0, 1);
	assert_shape(lt_solve(MATRIX(2, 2, 1, 0, 0, 1), lt_t(empty)), LT_SHAPE(2, 0));
	assert_values(lt_isnan(lt_svd(MATRIX(1, 2, 1, INFINITY), false, NULL, NULL)), 1);
	assert_values(lt_isnan(lt_eigh(MATRIX(1, 1, NAN), NULL)), 1);
}

/* Returns x @ x^T + 1, which is positive definite however `x` moves. */
static lt_tensor *definite(const lt_tensor *x)
{
	return lt_add(lt_matmul(x, lt_t(x)), lt_eye(lt_dim(x, 0), lt_dim(x, 0), 0, LT_F64, NULL));
}

static lt_tensor *joined(lt_tensor **parts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		parts[i] = lt_reshape(parts[i], LT_SHAPE(-1));
	return lt_cat(parts, count, 0);
}

static lt_tensor *solutions(lt_tensor **x)
{
	lt_tensor *a = lt_add(definite(x[0]), lt_tanh(x[0]));

	return joined(LIST(lt_solve(a, x[1]), lt_solve_triangular(a, x[1], true), lt_inv(a),
			   lt_det(a), lt_slogdet(a, NULL), lt_cholesky(definite(x[0]), false)));
}

static lt_tensor *factors(lt_tensor **x)
{
	lt_tensor *r, *q = lt_qr(x[0], false, &r);
	lt_tensor *u, *vh, *s = lt_svd(x[0], false, &u, &vh);
	lt_tensor *vectors, *values = lt_eigh(definite(lt_t(x[0])), &vectors);

	return lt_square(joined(LIST(q, r, u, s, vh, values, vectors, lt_pinv(x[0], LT_NONE))));
}

TEST(factorizations_have_the_gradients_of_their_differences)
{
	assert_gradients(solutions, LT_SHAPE(2, 2), LT_SHAPE(2));
	assert_gradients(factors, LT_SHAPE(3, 2));
}

TEST(transforms_by_hand)
{
	lt_tensor *x = FLOATS(1, 2, 3, 4), *half = MATRIX(3, 2, 10, 0, -2, 2, -2, 0);

	assert_near(lt_rfft(x, 0, 0, LT_FFT_BACKWARD), half);
	assert_near(lt_irfft(half, 0, 0, LT_FFT_BACKWARD), x);
	assert_near(lt_ifft(MATRIX(2, 2, 1, 2, 3, 6), 0, 0, LT_FFT_BACKWARD),
		    MATRIX(2, 2, 2, 4, -1, -2));
}

/* One length is split into factors, and the other is a prime that needs a convolution. */
TEST(a_delayed_impulse_becomes_a_wave_and_its_gradient_an_impulse)
{
	for (int64_t length = 66; length <= 67; length++) {
		lt_tensor *steps = lt_cast(counting(LT_SHAPE(length)), LT_F64);
		lt_tensor *angles = lt_mul(steps, lt_float(-2 * M_PI / (double)length));
		lt_tensor *wave = lt_stack(LIST(lt_cos(angles), lt_sin(angles)), 1);

		for (lt_dtype dtype = LT_F32; dtype <= LT_F64; dtype++) {
			lt_tensor *z = as_leaf(TENSOR(dtype, LT_SHAPE(2, 2), 0, 0, 1, 0));
			lt_tensor *spectrum = lt_fft(z, 0, length, LT_FFT_BACKWARD);

			assert_near(spectrum, lt_cast(wave, dtype));
			assert_ok(lt_backward_from(
				spectrum, lt_cast(lt_div(wave, lt_int(length)), dtype), NULL));
			assert_near(lt_grad(z), z);
		}
	}
}

TEST(statistics_by_hand)
{
	lt_tensor *x = FLOATS(4, NAN, 1, 2, 9), *q = FLOATS(0.25, 1);

	assert_values(lt_nansum(x, LT_ALL_AXES, false), 16);
	assert_values(lt_nanprod(x, LT_ALL_AXES, false), 72);
	assert_near(lt_nanmean(x, LT_ALL_AXES, false), NUMBER(4));
	assert_near(lt_nanvar(x, LT_ALL_AXES, 0, false), NUMBER(9.5));
	assert_near(lt_nanstd(x, LT_ALL_AXES, 2, false), NUMBER(sqrt(19)));
	assert_values(lt_nanmin(x, LT_ALL_AXES, false), 1);
	assert_values(lt_nanmax(x, LT_ALL_AXES, false), 9);
	assert_values(lt_nanargmin(x, LT_ALL_AXES, false), 2);
	assert_values(lt_nanargmax(x, LT_ALL_AXES, false), 4);
	assert_values(lt_nanmedian(x, LT_ALL_AXES, false), 3);
	assert_values(lt_isnan(lt_median(x, LT_ALL_AXES, false)), 1);
	assert_values(lt_nanquantile(x, q, LT_ALL_AXES, LT_QUANTILE_LINEAR, false), 1.75, 9);
	assert_values(lt_quantile(INDICES(3, 1, 2), q, LT_AXES(0), LT_QUANTILE_HIGHER, false), 2,
		      3);
	assert_values(lt_histogram(x, FLOATS(2, 4, 9), LT_NONE), 1, 2);
	assert_values(lt_bincount(INDICES(2, 0, 2), FLOATS(1, 2, 4), 4), 2, 0, 5, 0);
	assert_values(lt_isin(x, FLOATS(9, NAN, 1)), 0, 0, 1, 0, 1);
	assert_near(lt_cdist(MATRIX(1, 2, 1, 1), MATRIX(2, 2, 4, 5, 1, 1), 2), MATRIX(1, 2, 5, 0));
	assert_values(lt_cdist(MATRIX(1, 2, 1, 1), MATRIX(2, 2, 4, 5, 1, 1), 1), 7, 0);
}

static lt_tensor *statistics(lt_tensor **x)
{
	return joined(LIST(lt_median(x[0], LT_AXES(0), false), lt_nanstd(x[0], LT_AXES(1), 1, true),
			   lt_cdist(x[0], x[1], 2), lt_vector_norm(x[0], 3, LT_ALL_AXES, false),
			   lt_bincount(INDICES(1, 1), lt_select(x[1], 0, 0), 0)));
}

TEST(statistics_have_the_gradients_of_their_differences)
{
	assert_gradients(statistics, LT_SHAPE(2, 2), LT_SHAPE(1, 2));
}

TEST(an_archive_gives_back_its_arrays)
{
	lt_dict *saved = lt_dict_new();

	assert_ok(lt_dict_set(saved, "a", lt_t(MATRIX(2, 2, 1, 2, 3, 4))));
	assert_ok(lt_dict_set(saved, "b", INDICES(7)));
	for (int compressed = 0; compressed < 2; compressed++) {
		lt_status status = lt_save_npz("x.npz", saved, compressed);
		lt_dict *loaded;

		if (status == LT_ERR_UNAVAILABLE) {
			lt_dict_free(saved);
			SKIP("this build has no npz");
		}
		assert_ok(status);
		loaded = lt_load_dict("x.npz", NULL, NULL);
		assert_made(loaded);
		assert_values(lt_dict_get(loaded, "a"), 1, 3, 2, 4);
		assert_same(lt_dict_get(loaded, "b"), INDICES(7));
		lt_dict_free(loaded);
	}
	lt_dict_free(saved);
	assert_int_equal(truncate("x.npz", 100), 0);
	assert_refused(lt_load_dict("x.npz", NULL, NULL), LT_ERR_FORMAT, "x.npz");
	assert_int_equal(unlink("x.npz"), 0);
}

TEST(a_shard_of_8_bit_floats_is_loaded_by_name)
{
	/* The header has 58 bytes, and the codes are those of 1 and -448. */
	static const char shard[] = "\x3a\0\0\0\0\0\0\0"
				    "{\"a\":{\"dtype\":\"F8_E4M3\",\"shape\":[2],"
				    "\"data_offsets\":[0,2]}}\x38\xfe";
	lt_dict *loaded;

	write_file("1.safetensors", shard, sizeof(shard) - 1);
	write_string("model.safetensors.index.json",
		     "{\"weight_map\": {\"a\": \"1.safetensors\", \"b\": \"2.safetensors\"}}");
	loaded =
		lt_load_dict(".", NULL, LT_LOAD(.names = (const char *[]){ "a" }, .name_count = 1));
	assert_made(loaded);
	assert_same(lt_dict_get(loaded, "a"), VECTOR(LT_BF16, 1, -448));
	lt_dict_free(loaded);
	assert_refused(lt_load_dict(".", NULL, NULL), LT_ERR_SYSTEM, "2.safetensors");
	assert_int_equal(unlink("1.safetensors") || unlink("model.safetensors.index.json"), 0);
}

/* A CHILD_TEST would have a folder of its own, but could not use the tested device. */
int main(void)
{
	char folder[PATH_MAX];
	int failures;

	snprintf(folder, sizeof(folder), "%s/libtensor-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(folder) || chdir(folder))
		return EXIT_FAILURE;
	failures = run_all_tests(NULL, NULL);
	rmdir(folder);
	return failures;
}
