/* SPDX-License-Identifier: MIT */
/* Matmul, convolution, pooling and attention give the same bits on any number of threads. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "sums.h"

static uint64_t digest;

static void absorb(const lt_tensor *x)
{
	const unsigned char *bytes = lt_data(lt_contiguous(x));

	assert_made(bytes);
	for (int64_t i = 0, count = lt_nbytes(x); i < count; i++)
		digest = digest * 1099511628211u + bytes[i];
}

static void absorb_products(int64_t m, int64_t k, int64_t n)
{
	lt_tensor *a = random_tensor(LT_SHAPE(m, k), LT_F32),
		  *b = random_tensor(LT_SHAPE(k, n), LT_F32);

	absorb(lt_matmul(a, b));
	absorb(lt_linear(a, lt_view(b, LT_SHAPE(n, k)), LT_NONE));
	absorb(lt_matmul(lt_transpose(lt_view(a, LT_SHAPE(k, m)), 0, 1), b));
	absorb(lt_linear(a, lt_quantize(lt_view(b, LT_SHAPE(n, k)), lt_float(0.02), lt_int(3), 0),
			 LT_NONE));
}

static void absorb_layer(lt_shape x_shape, lt_shape weight_shape)
{
	const lt_conv_options *conv =
		LT_CONV(.padding = { 1, 1 }, .groups = x_shape.dims[1] / weight_shape.dims[1]);
	const lt_max_pool_options *pool = LT_MAX_POOL(.kernel = { 3, 3 }, .stride = { 1, 1 });
	lt_tensor *x = random_tensor(x_shape, LT_F32),
		  *weight = random_tensor(weight_shape, LT_F32);
	lt_tensor *y = lt_conv2d(x, weight, LT_NONE, conv);

	absorb(y);
	absorb(lt_conv2d_input_grad(y, weight, x_shape, conv));
	absorb(lt_conv2d_weight_grad(y, x, weight_shape, conv));
	absorb(lt_max_pool2d_grad(lt_max_pool2d(y, pool), y, pool));
}

static void absorb_attention(lt_shape query_shape, lt_shape key_shape, bool causal)
{
	lt_tensor *query = as_leaf(random_tensor(query_shape, LT_F32));
	lt_tensor *key = as_leaf(random_tensor(key_shape, LT_F32));
	lt_tensor *result = lt_scaled_dot_product_attention(
		query, key, key, LT_NONE, LT_ATTENTION(.causal = causal, .grouped = true));

	absorb(result);
	assert_ok(lt_backward_from(result, lt_detach(query), NULL));
	absorb(lt_grad(query));
	absorb(lt_grad(key));
}

static int print_digest(void)
{
	lt_scope scope = lt_scope_open();

	absorb_products(150, 700, 210);
	absorb_products(3, 600, 700);
	absorb_products(900, 500, 1);
	absorb_products(20, 9000, 30);
	absorb_layer(LT_SHAPE(9, 16, 20, 20), LT_SHAPE(35, 16, 3, 3));
	absorb_layer(LT_SHAPE(8, 31, 14, 13), LT_SHAPE(61, 31, 3, 3));
	absorb_layer(LT_SHAPE(4, 70, 22, 22), LT_SHAPE(70, 1, 3, 3));
	absorb_attention(LT_SHAPE(2, 450, 12), LT_SHAPE(2, 450, 12), true);
	absorb_attention(LT_SHAPE(9, 1, 24), LT_SHAPE(3, 1500, 24), false);
	absorb_layer(LT_SHAPE(3, 50, 9, 40), LT_SHAPE(140, 50, 2, 5));
	lt_scope_close(scope);
	printf("%d %llx\n", lt_cpu_threads(), (unsigned long long)digest);
	return 0;
}

/* A process chooses its threads once, so each count takes a process of its own. */
static unsigned long long digest_on(int threads)
{
	unsigned long long result;
	char command[80];
	FILE *child;
	int used;

	snprintf(command, sizeof(command), "LT_NUM_THREADS=%d /proc/%d/exe digest", threads,
		 getpid());
	child = popen(command, "r");
	assert_non_null(child);
	assert_int_equal(fscanf(child, "%d %llx", &used, &result), 2);
	assert_int_equal(pclose(child), 0);
	assert_int_equal(used, threads);
	return result;
}

TEST(the_thread_count_changes_no_bit)
{
	unsigned long long alone = digest_on(1);

	assert_int_equal(digest_on(2), alone);
	assert_int_equal(digest_on(3), alone);
	assert_int_equal(digest_on(7), alone);
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "digest"))
		return print_digest();
	return run_all_tests(NULL, NULL);
}
