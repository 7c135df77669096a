/* SPDX-License-Identifier: MIT */
/* What a GPU adds to the common suite: memory of its own, queued work, and ways to fail. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compare.h"

#define MiB ((int64_t)1 << 20)

static lt_tensor *on_host(const lt_tensor *x)
{
	return lt_to_device(x, "cpu");
}

static bool is_cuda(void)
{
	return tested_device()[0] == 'c';
}

/* Returns the name of the tested device, with `suffix` in place of its number. */
static const char *sibling(const char *suffix)
{
	static char name[32];

	snprintf(name, sizeof(name), "%s%s", is_cuda() ? "cuda" : "vulkan", suffix);
	return name;
}

TEST(a_result_stays_on_the_gpu_until_it_is_read)
{
	lt_tensor *x = lt_add(TENSOR(LT_I32, LT_SHAPE(3), 1, 2, 3), lt_int(1));
	const int32_t *values;

	assert_string_equal(lt_device_of(x), tested_device());
	assert_true(lt_is_lazy(x) && !lt_is_lazy(on_host(x)));
	assert_ok(lt_realize(x));
	assert_false(lt_is_lazy(x));
	values = lt_data(lt_slice(x, 0, 1, 3, 1));
	assert_true(values[0] == 3 && values[1] == 4);

	assert_ok(lt_neg_(x));
	assert_true(lt_is_lazy(x));
	assert_ptr_equal(lt_data(x), values - 1);
	assert_int_equal(values[1], -4);
}

TEST(a_mutable_host_pointer_loses_no_write_in_either_direction)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(3), LT_I32, NULL);
	int32_t *values = lt_mutable_data(x), first;

	values[0] = 5;
	assert_values(lt_add(x, x), 10, 0, 0);
	values[1] = 7;
	assert_ok(lt_add_(x, lt_int(1)));
	assert_true(values[0] == 6 && values[1] == 8 && values[2] == 1);
	values[0] = 9;
	assert_ok(lt_copy_in(lt_slice(x, 0, 2, 3, 1), LT_I32, &(int32_t){ 4 }, 1));
	assert_true(values[0] == 9 && values[2] == 4);
	values[0] = 2;
	assert_ok(lt_item(lt_slice(x, 0, 0, 1, 1), LT_I32, &first));
	assert_int_equal(first, 2);

	assert_refused(lt_device_data(x), LT_ERR_STATE, "lt_mutable_data");
	x = lt_clone(x);
	assert_made(lt_device_data(x));
	assert_refused(lt_mutable_data(x), LT_ERR_STATE, "lt_copy_in");
}

TEST(copies_convert_broadcast_and_follow_strides_both_ways)
{
	FOR_ROUNDS(round, 200) {
		lt_shape shape = round % 20 ? random_shape(0, 4, 0, 5) : random_large_shape(50000);
		lt_dtype from = random_dtype(), to = random_int(0, 1) ? from : random_dtype();
		lt_tensor *source = random_tensor(random_narrowing(shape), from);
		lt_tensor *target = lt_zeros(shape, to, NULL), *expected = on_reference(target);

		assert_ok(lt_copy_(expected, on_reference(source)));
		if (round % 2)
			source = on_host(source);
		else
			target = on_host(target);
		target = random_layout(target);
		assert_ok(lt_copy_(target, random_layout(source)));
		assert_same(target, expected);
	}
}

TEST(any_true_byte_is_true)
{
	lt_tensor *x = lt_from_data((uint8_t[]){ 0, 2, 255 }, LT_SHAPE(3), LT_BOOL, NULL);

	assert_values(lt_sum(x, LT_ALL_AXES, false), 2);
	assert_memory_equal(lt_data(on_host(x)), ((uint8_t[]){ 0, 1, 1 }), 3);
}

static void fill_on_host(lt_tensor *bytes, int value)
{
	memset(lt_mutable_data(bytes), value, lt_nbytes(bytes));
}

/* The largest upload passes through each staging buffer, and then through the first again. */
TEST(an_upload_overtakes_no_queued_work_and_keeps_no_hold_on_its_source)
{
	for (int64_t bytes = 5; bytes < 200 * MiB; bytes *= 320) {
		lt_scope scope = lt_scope_open();
		lt_tensor *host = lt_empty(LT_SHAPE(bytes), LT_U8, ON_HOST), *x, *samples, *seen[3];

		fill_on_host(host, 0);
		x = lt_to_device(host, tested_device());
		samples = lt_slice(x, 0, -1, INT64_MIN, -(bytes / 1000 + 1));
		for (int i = 0; i < 3; i++) {
			seen[i] = lt_clone(samples);
			fill_on_host(host, i + 1);
			assert_ok(lt_copy_(x, host));
			fill_on_host(host, 99);
		}
		for (int i = 0; i < 3; i++)
			assert_same(seen[i], lt_full(lt_int(i), lt_shape_of(samples), LT_U8, NULL));
		assert_same(lt_slice(on_host(x), 0, -1, INT64_MIN, -(bytes / 1000 + 1)),
			    lt_full(lt_int(3), lt_shape_of(samples), LT_U8, NULL));
		lt_scope_close(scope);
	}
}

/* Each buffer is mapped where the last one was, which a registration left behind would forbid. */
TEST(a_pinned_tensor_may_be_released_as_soon_as_its_copy_is_made)
{
	const lt_placement *pinned = LT_PLACE(.pinned_for = tested_device());
	lt_tensor *copies[4];

	for (int i = 0; i < 4; i++) {
		lt_tensor *source = lt_full(lt_int(i), LT_SHAPE(2 * MiB), LT_U8, pinned);

		assert_string_equal(lt_device_of(source), "cpu");
		assert_true(lt_is_pinned(source, tested_device()));
		/* This op is pending, so the copy has to queue. */
		assert_made(lt_ones(LT_SHAPE(1), LT_U8, NULL));
		copies[i] = lt_to_device(source, tested_device());
		lt_release(source);
	}
	for (int i = 0; i < 4; i++)
		assert_values(lt_slice(copies[i], 0, 0, INT64_MAX, 2 * MiB - 1), i, i);
	assert_false(lt_is_pinned(on_host(copies[0]), tested_device()));
	assert_false(lt_is_pinned(copies[0], tested_device()));
}

TEST(any_buffer_is_registered_on_first_use)
{
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer = lt_buffer_new(4096, LT_BUFFER(.shareable = shareable));
		lt_tensor *x = lt_from_buffer(buffer, 64, LT_SHAPE(2), LT_F32);

		lt_buffer_release(buffer);
		assert_ok(lt_copy_(x, TENSOR(LT_F32, LT_SHAPE(2), 1, 2)));
		assert_values(x, 1, 2);
		assert_true(lt_is_pinned(x, tested_device()));
	}
}

TEST(freed_memory_is_used_again_and_can_be_given_back)
{
	lt_memory_stats before;

	lt_release(lt_zeros(LT_SHAPE(100000), LT_U8, NULL));
	before = stats_of(tested_device());
	for (int i = 0; i < 10; i++)
		lt_release(lt_zeros(LT_SHAPE(100000), LT_U8, NULL));
	assert_int_equal(stats_of(tested_device()).system_allocations, before.system_allocations);
	assert_int_equal(stats_of(tested_device()).used_bytes, before.used_bytes);
	assert_true(before.cached_bytes >= 100000);

	/* Work on the block is still queued. */
	assert_ok(lt_memory_trim(tested_device()));
	assert_int_equal(stats_of(tested_device()).cached_bytes, 0);
	assert_ok(lt_memory_set_cache_limit(tested_device(), 0));
	assert_values(lt_sum(lt_ones(LT_SHAPE(10000), LT_F32, NULL), LT_ALL_AXES, false), 10000);
	assert_int_equal(stats_of(tested_device()).cached_bytes, 0);
	assert_ok(lt_memory_set_cache_limit(tested_device(), before.cache_limit_bytes));
}

TEST(the_cache_of_a_growing_tensor_follows_the_peak_in_use)
{
	uint64_t warm = 0;

	assert_ok(lt_memory_trim(tested_device()));
	for (int64_t bytes = MiB; bytes <= 64 * MiB; bytes += MiB) {
		lt_release(lt_empty(LT_SHAPE(bytes), LT_U8, NULL));
		assert_true(stats_of(tested_device()).cached_bytes <=
			    2 * stats_of(tested_device()).peak_used_bytes + 16 * MiB);
	}
	/* Sizes that vary, as batches do, are served by the blocks of the largest. */
	for (int step = 0; step < 5; step++) {
		for (int64_t bytes = 36 * MiB; bytes <= 64 * MiB; bytes += 4 * MiB)
			lt_release(lt_empty(LT_SHAPE(bytes), LT_U8, NULL));
		warm = step == 1 ? stats_of(tested_device()).system_allocations : warm;
	}
	assert_int_equal(stats_of(tested_device()).system_allocations, warm);
	assert_ok(lt_memory_trim(tested_device()));
}

/* Vulkan has a limit on each tensor too. */
TEST(a_long_filter_takes_little_scratch_space)
{
	lt_tensor *signal = lt_ones(LT_SHAPE(1, 1, 1, 16895), LT_F32, NULL);
	lt_tensor *taps = lt_ones(LT_SHAPE(1, 1, 1, 512), LT_F32, NULL), *filtered;

	assert_ok(lt_memory_trim(tested_device()));
	filtered = lt_conv2d(signal, taps, LT_NONE, NULL);
	assert_true(stats_of(tested_device()).cached_bytes < 2 * MiB);
	assert_values(lt_sum(filtered, LT_ALL_AXES, false), 512 * 16384);
}

TEST(when_memory_runs_out_a_smaller_request_still_works)
{
	int64_t half = (int64_t)stats_of(tested_device()).cache_limit_bytes;
	lt_tensor *first = lt_empty(LT_SHAPE(is_cuda() || half < 1024 * MiB ? half / 2 : 512 * MiB),
				    LT_U8, NULL);

	assert_made(first);
	assert_refused(lt_empty(LT_SHAPE(half / 8 * 13), LT_U8, NULL), LT_ERR_MEMORY,
		       "cannot allocate");
	assert_refused(lt_empty(LT_SHAPE((int64_t)1 << 55), LT_U8, NULL), LT_ERR_MEMORY,
		       tested_device());
	assert_values(lt_ones(LT_SHAPE(2), LT_F32, NULL), 1, 1);
	lt_release(first);
	assert_ok(lt_memory_trim(tested_device()));
}

TEST(a_device_pointer_is_wrapped_without_a_copy)
{
	lt_tensor *owner = lt_zeros(LT_SHAPE(4), LT_F32, NULL), *wrapped;
	float *address = lt_mutable_device_data(owner), on_stack[4];
	atomic_int calls = 0;

	wrapped =
		lt_wrap(address, 16, LT_SHAPE(2), LT_F32,
			LT_WRAP(.device = tested_device(), .offset = 4, .strides = (int64_t[]){ 2 },
				.deleter = count_deletion, .context = &calls));
	assert_ptr_equal(lt_device_data(wrapped), address + 1);
	assert_memory_equal(lt_data(owner), ((float[]){ 0, 0, 0, 0 }), 16);
	assert_ok(lt_add_(wrapped, lt_int(3)));
	lt_release(wrapped);
	assert_int_equal(calls, 1);
	assert_memory_equal(lt_data(owner), ((float[]){ 0, 3, 0, 3 }), 16);

	assert_refused(
		lt_wrap(on_stack, 16, LT_SHAPE(4), LT_F32, LT_WRAP(.device = tested_device())),
		LT_ERR_DEVICE, "not in the memory");
	assert_int_equal(!!lt_stream_handle(lt_current_stream()), is_cuda());
	assert_refused(lt_stream_handle(lt_default_stream("cpu")), LT_ERR_DEVICE,
		       "no native handle");
}

TEST(operands_on_the_host_and_on_a_gpu_do_not_mix)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2), LT_F32, NULL);

	assert_refused(lt_add(x, on_host(x)), LT_ERR_DEVICE, "lt_to_device");
	assert_ptr_equal(lt_default_stream(is_cuda() ? "cuda" : "vulkan"),
			 lt_default_stream(sibling(":0")));
	assert_refused(lt_default_stream(sibling(":63")), LT_ERR_UNAVAILABLE, " sees ");
}

TEST(two_gpus_do_not_mix_but_tensors_and_gradients_move_between_them)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2), *moved;

	if (!lt_default_stream(sibling(":1")))
		SKIP("there is only one GPU");
	assert_ok(lt_set_requires_grad(x, true));
	moved = lt_to_device(x, sibling(":1"));
	assert_refused(lt_add(x, moved), LT_ERR_DEVICE, sibling(":1"));
	assert_ok(lt_backward(lt_matmul(moved, moved)));
	assert_string_equal(lt_device_of(lt_grad(x)), tested_device());
	assert_values(lt_grad(x), 2, 4);
}

TEST(lines_of_any_length_and_direction_normalize_as_on_the_reference)
{
	static const int64_t lengths[] = { 1, 10, 17, 300, 4097, 9000, 17000 };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		int64_t length = lengths[i / 2], lines = length < 1000 ? 37 : 3;
		lt_dtype dtype = i % 3 ? LT_F32 : LT_F64;
		int axis = (int)(i % 2);
		lt_tensor *x = random_tensor(
			axis ? LT_SHAPE(lines, length) : LT_SHAPE(length, lines), dtype);
		double slack = 16 * epsilon_of(dtype);

		assert_close(lt_softmax(x, axis), lt_softmax(on_reference(x), axis), slack, 0);
		assert_close(lt_log_softmax(x, axis), lt_log_softmax(on_reference(x), axis), slack,
			     slack);
	}
}

/* The terms 1 + 2^-20 lose their fraction if they are rounded to 11 bits. */
TEST(matmul_keeps_all_of_f32_unless_tf32_is_allowed)
{
	lt_tensor *a = lt_full(lt_float(1 + 0x1p-20), LT_SHAPE(256, 8), LT_F32, NULL);
	lt_tensor *b = lt_ones(LT_SHAPE(8, 256), LT_F32, NULL);
	lt_tensor *exact = lt_full(lt_float(8 + 0x1p-17), LT_SHAPE(256, 256), LT_F32, NULL);

	assert_ok(lt_allow_tf32(tested_device(), true));
	assert_close(lt_matmul(a, b), exact, 0x1p-10, 0);
	assert_ok(lt_allow_tf32(tested_device(), false));
	assert_same(lt_matmul(a, b), exact);
}

static void *work_on(void *shared)
{
	bool is_right = !lt_use_device(tested_device());

	for (int i = 0; is_right && i < 50; i++) {
		lt_scope scope = lt_scope_open();
		lt_tensor *row =
			lt_from_data((float[]){ (float)i, 1 }, LT_SHAPE(1, 2), LT_F32, NULL);
		lt_tensor *picked = lt_take(lt_matmul(row, shared), 1, lt_int(1));
		float value = 0;

		is_right = !lt_item(picked, LT_F32, &value) && value == (float)(2 * i + 4) &&
			   ((const float *)lt_data(shared))[3] == 4;
		lt_scope_close(scope);
	}
	return is_right ? NULL : shared;
}

TEST(threads_share_a_gpu_and_its_tensors)
{
	run_on_threads(4, work_on, TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 2, 3, 4));
}

TEST(a_forked_child_gets_an_error_and_goes_on_with_the_cpu)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2), LT_F32, NULL);
	lt_tensor *pinned = lt_to(x, LT_F32, LT_PLACE(.pinned_for = tested_device()));
	pid_t child = fork();
	int status;

	if (!child) {
		bool is_refused = !lt_neg(x) && strstr(lt_error_message(), "forked child");
		float sum = 0;

		lt_item(lt_sum(pinned, LT_ALL_AXES, false), LT_F32, &sum);
		lt_release(x);
		lt_release(pinned);
		_exit(!is_refused || sum != 2);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_ok(lt_copy_(pinned, lt_neg(x)));
	assert_values(pinned, -1, -1);
}

/* This test comes last, and uses the second GPU, because a context does not recover. */
TEST(a_lost_device_is_an_error_from_then_on)
{
	const lt_placement *second = LT_PLACE(.device = "cuda:1");
	size_t cached;
	lt_tensor *owner, *dangling, *bystander, *lent;

	if (!strstr(lt_device_description(tested_device()), "stand-in"))
		SKIP("only the stand-in can be made to fault safely");
	owner = lt_empty(LT_SHAPE(4), LT_F32, second);
	bystander = lt_ones(LT_SHAPE(1), LT_F32, second);
	lent = lt_ones(LT_SHAPE(1), LT_F32, second);
	assert_made(lt_mutable_device_data(lent));
	dangling = lt_wrap(lt_mutable_device_data(owner), 16, LT_SHAPE(4), LT_F32,
			   LT_WRAP(.device = "cuda:1"));
	lt_release(owner);
	assert_ok(lt_memory_trim("cuda:1"));
	assert_fails(lt_synchronize(lt_neg(dangling)), LT_ERR_DEVICE, "cuda:1 failed");
	assert_refused(lt_data(bystander), LT_ERR_DEVICE, "illegal memory access");
	assert_refused(lt_neg(bystander), LT_ERR_DEVICE, "cuda:1 failed");

	/* Whoever borrowed `lent` cannot be waited for, so its memory is not used again. */
	cached = stats_of("cuda:1").cached_bytes;
	lt_release(lent);
	assert_int_equal(stats_of("cuda:1").cached_bytes, cached);
	assert_values(lt_ones(LT_SHAPE(1), LT_F32, NULL), 1);
}
