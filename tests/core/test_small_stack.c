/* SPDX-License-Identifier: MIT */
/* Ops on a thread, and on a fiber, with 64 KiB of stack. */
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "support.h"

#define STACK_BYTES (64 << 10)
#define RESULTS 12

static lt_tensor *results[RESULTS];

/*
 * These ops have the deepest stacks: strided and converting folds, transposes, products, windows.
 */
static void compute(void)
{
	lt_scope scope = lt_scope_open();
	lt_status status = lt_use_device(tested_device());
	lt_generator *random = lt_generator_new(1);
	lt_tensor *x = lt_randn(random, LT_SHAPE(130, 300), LT_F32, NULL);
	lt_tensor *half = lt_t(lt_cast(x, LT_F16));
	lt_tensor *images = lt_randn(random, LT_SHAPE(1, 16, 12, 12), LT_F32, NULL);
	lt_tensor *filters = lt_randn(random, LT_SHAPE(16, 16, 3, 3), LT_F32, NULL);
	lt_tensor *made[RESULTS] = {
		lt_sum(half, LT_AXES(1), false),
		lt_max(x, LT_AXES(0), false),
		lt_argmax(half, LT_AXES(0), false),
		lt_var(half, LT_AXES(0), 1, false),
		lt_contiguous(lt_t(x)),
		lt_tanh(lt_add(half, lt_t(x))),
		lt_matmul(lt_slice(x, 0, 0, 9, 1), lt_t(x)),
		lt_softmax(half, 0),
		lt_cumsum(half, 0, false),
		lt_argsort(x, 1, false),
	};

	if (!status && !lt_set_requires_grad(filters, true)) {
		made[10] = lt_conv2d(images, filters, LT_NONE, NULL);
		lt_backward(lt_sum(lt_flatten(made[10], 0, -1), LT_AXES(0), false));
		made[11] = lt_grad(filters);
	}
	for (int i = 0; i < RESULTS; i++)
		results[i] = lt_keep(lt_detach(made[i]));
	lt_generator_free(random);
	lt_scope_close(scope);
}

static void assert_results_are_the_usual_ones(void)
{
	lt_tensor *first[RESULTS];

	for (int i = 0; i < RESULTS; i++)
		first[i] = results[i];
	compute();
	for (int i = 0; i < RESULTS; i++) {
		assert_same(first[i], results[i]);
		lt_release(first[i]);
		lt_release(results[i]);
	}
}

static void *compute_on_thread(void *unused)
{
	compute();
	return NULL;
}

TEST(ops_run_on_a_small_thread)
{
	long least = sysconf(_SC_THREAD_STACK_MIN);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	assert_int_equal(
		pthread_attr_setstacksize(&attributes, least > STACK_BYTES ? least : STACK_BYTES),
		0);
	/* A smaller guard could be stepped over, and the overflow go unseen. */
	pthread_attr_setguardsize(&attributes, 1 << 20);
	assert_int_equal(pthread_create(&thread, &attributes, compute_on_thread, NULL), 0);
	pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
	assert_results_are_the_usual_ones();
}

TEST(ops_run_on_a_small_fiber)
{
	const size_t guard = 1 << 20;
	char *memory =
		mmap(NULL, guard + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t caller, fiber;

	assert_int_equal(mprotect(memory + guard, STACK_BYTES, PROT_READ | PROT_WRITE), 0);
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = memory + guard, .ss_size = STACK_BYTES };
	fiber.uc_link = &caller;
	makecontext(&fiber, compute, 0);
	assert_int_equal(swapcontext(&caller, &fiber), 0);
	munmap(memory, guard + STACK_BYTES);
	assert_results_are_the_usual_ones();
}
