/* SPDX-License-Identifier: MIT */
/* The Vulkan back end on the shim: what it asks of a driver, and how it takes a refusal. */
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../../uapi/tensormem.h"
#include "shim.h"
#include "system.h"

#define DEVICE "vulkan:0"

static void use_device(void)
{
	assert_ok(lt_use_device(DEVICE));
}

static lt_tensor *floats(float a, float b)
{
	return lt_from_data((float[]){ a, b }, LT_SHAPE(2), LT_F32, NULL);
}

/* From here until it is let go, the device seems to be at work. */
static lt_tensor *hold_device(void)
{
	lt_tensor *x;

	use_device();
	x = floats(0, 1);
	assert_ok(lt_add_(x, lt_float(0)));
	assert_ok(lt_synchronize(x));
	shim.is_held = true;
	shim.submissions = 0;
	assert_ok(lt_add_(x, lt_float(0)));
	return x;
}

CHILD_TEST(what_a_device_lacks_is_named)
{
	shim.lacks_shared_memory = true;
	assert_refused(lt_default_stream(DEVICE), LT_ERR_UNAVAILABLE, "lacks 32 KiB of shared");
	shim.lacks_i64 = true;
	assert_refused(lt_default_stream(DEVICE), LT_ERR_UNAVAILABLE, "lacks shaderInt64");
	shim.is_version_1_1 = true;
	assert_refused(lt_default_stream(DEVICE), LT_ERR_UNAVAILABLE, "lacks Vulkan 1.2");
}

CHILD_TEST(a_real_gpu_is_numbered_before_a_software_one)
{
	shim.second_is_discrete = true;
	assert_non_null(strstr(lt_device_description("vulkan:0"), "discrete"));
	assert_non_null(strstr(lt_device_description("vulkan:1"), "llvmpipe"));
}

CHILD_TEST(without_f64_only_computing_in_it_is_refused)
{
	lt_tensor *wide, *x;

	shim.lacks_f64 = true;
	use_device();
	assert_non_null(strstr(lt_device_description(DEVICE), "no f64"));
	wide = lt_from_data((double[]){ 1, 2 }, LT_SHAPE(2), LT_F64, NULL);
	assert_refused(lt_add(wide, wide), LT_ERR_DTYPE, "cannot compute in f64");
	assert_values(wide, 1, 2);
	assert_values(lt_transpose(lt_expand(wide, LT_SHAPE(2, 2)), 0, 1), 1, 1, 2, 2);

	x = floats(0, 0);
	assert_ok(lt_copy_in(x, LT_F64, (double[]){ 3, 3 }, 2));
	assert_values(lt_softmax(lt_sin(x), 0), 0.5, 0.5);
	assert_values(lt_div(lt_mean(x, LT_ALL_AXES, false), lt_float(2)), 1.5);
}

CHILD_TEST(without_f64_narrower_floats_are_made_and_trained_as_usual)
{
	lt_optimizer *sgd;
	lt_graph *graph;
	lt_tensor *x;

	shim.lacks_f64 = true;
	use_device();
	assert_values(lt_full(lt_float(1 + 0x1p-11 + 0x1p-40), LT_SHAPE(1), LT_F16, NULL),
		      1 + 0x1p-10);
	assert_values(lt_arange(lt_int(0), lt_int(1), lt_float(0.5), LT_F32, NULL), 0, 0.5);
	x = lt_linspace(lt_float(1), lt_float(2), 3, true, LT_F32, NULL);
	assert_ok(lt_set_requires_grad(x, true));
	sgd = lt_sgd(&x, 1, 0.25, NULL);
	lt_capture_begin();
	lt_backward(lt_sum(x, LT_ALL_AXES, false));
	lt_optimizer_step(sgd);
	lt_optimizer_zero_grad(sgd);
	graph = lt_capture_end(NULL, 0);
	assert_ok(lt_graph_run(graph, NULL, 0, NULL, 0));
	assert_values(x, 0.75, 1.25, 1.75);
	lt_graph_free(graph);
	lt_optimizer_free(sgd);
}

CHILD_TEST(launches_gather_while_the_device_is_busy_and_go_to_it_unasked)
{
	lt_tensor *x = hold_device();

	for (int i = 0; i < 100; i++)
		assert_ok(lt_add_(x, lt_float(1)));
	assert_int_equal(shim.submissions, 2);
	shim.is_held = false;
	while (shim.submissions < 3)
		usleep(1000);
	assert_values(x, 100, 101);
}

CHILD_TEST(batches_and_their_arguments_are_used_again)
{
	lt_tensor *x;

	use_device();
	x = floats(0, 1);
	for (int i = 0; i < 3000; i++)
		assert_ok(lt_add_(x, lt_float(i)) ?: i < 2900 ? LT_OK : lt_synchronize(x));
	assert_values(x, 2999 * 1500, 2999 * 1500 + 1);
}

CHILD_TEST(an_upload_does_not_wait_for_queued_work)
{
	lt_tensor *x = hold_device();
	lt_tensor *large = lt_to_device(lt_ones(LT_SHAPE(20 * MiB + 1), LT_U8, ON_HOST), DEVICE);

	assert_made(large);
	assert_int_equal(lt_progress_of(x), LT_PENDING);
	shim.is_held = false;
	assert_null(memchr(lt_data(large), 0, lt_nbytes(large)));
}

CHILD_TEST(a_device_that_does_not_answer_is_not_taken_for_idle)
{
	lt_tensor *x = hold_device();

	shim.calls_until_failure = 1;
	assert_int_equal(lt_progress_of(x), LT_PENDING);
	shim.is_held = false;
	assert_values(x, 0, 1);
}

CHILD_TEST(a_failure_is_not_reported_while_earlier_work_may_run)
{
	lt_tensor *x = hold_device();

	shim.refused_idle_waits = 3;
	shim.calls_until_failure = 1;
	assert_fails(lt_add_(x, lt_float(1)), LT_ERR_DEVICE, "vulkan:0 failed");
	assert_int_equal(shim.refused_idle_waits, 0);
	shim.is_held = false;
}

CHILD_TEST(memory_that_cannot_be_mapped_gives_way_to_the_next_kind)
{
	shim.cannot_map_its_own = true;
	use_device();
	assert_values(lt_neg(floats(1, 2)), -1, -2);
}

/* Enough launches for several pages of arguments. */
static lt_graph *capture_count(lt_tensor *x, int steps)
{
	lt_tensor *ones = lt_ones(LT_SHAPE(1, 1), LT_F32, NULL), *y = lt_reshape(x, LT_SHAPE(2, 1));

	if (!ones)
		return NULL;
	lt_capture_begin();
	for (int i = 0; i < steps; i++)
		y = lt_add(lt_matmul(y, ones), lt_float(1));
	lt_copy_(x, lt_reshape(y, LT_SHAPE(2)));
	return lt_capture_end(NULL, 0);
}

CHILD_TEST(a_replay_is_one_submission_and_may_follow_one_that_is_pending)
{
	lt_tensor *x = hold_device();
	lt_graph *graph;

	shim.is_held = false;
	graph = capture_count(x, 200);
	for (int i = 0; i < 3; i++)
		assert_ok(lt_graph_run(graph, NULL, 0, NULL, 0));
	assert_ok(lt_synchronize(x));
	shim.is_held = true;
	shim.submissions = 0;
	for (int i = 0; i < 5; i++)
		assert_ok(lt_graph_run(graph, NULL, 0, NULL, 0));
	assert_int_equal(shim.submissions, 5);
	shim.is_held = false;
	lt_graph_free(graph);
	assert_values(x, 1600, 1601);
}

CHILD_TEST(many_tensors_share_few_allocations)
{
	static lt_tensor *tensors[3000];

	use_device();
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		tensors[i] = lt_empty(LT_SHAPE(1 << i % 4 * 4), LT_I32, NULL);
		assert_ok(lt_copy_in(lt_slice(tensors[i], 0, -1, INT64_MAX, 1), LT_I32,
				     &(int){ (int)i }, 1));
	}
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i += 37)
		assert_values(lt_slice(tensors[i], 0, -1, INT64_MAX, 1), (double)i);
}

CHILD_TEST(the_drivers_limits_on_allocations_are_errors)
{
	lt_tensor *kept[SHIM_ALLOCATIONS];
	int count = 0, at_first;

	use_device();
	at_first = shim.allocations;
	assert_refused(lt_empty(LT_SHAPE(SHIM_LARGEST_ALLOCATION + 1), LT_U8, NULL), LT_ERR_MEMORY,
		       "limits one tensor to 1.75 GiB");
	while ((kept[count] = lt_empty(LT_SHAPE(2 * MiB), LT_U8, NULL)))
		count++;
	assert_refused(NULL, LT_ERR_MEMORY, "cannot allocate");
	assert_int_equal(count, SHIM_ALLOCATIONS - at_first);
	while (count)
		lt_release(kept[--count]);
	assert_values(floats(1, 2), 1, 2);
	assert_ok(lt_memory_trim(DEVICE));
	assert_int_equal(shim.allocations, at_first + 1);
}

/* In place of the module, a buffer's own memfd is handed out as its dma-buf. */
static int dmabuf_to_give = -1;

int open(const char *file, int oflag, ...)
{
	va_list rest;
	int mode;

	va_start(rest, oflag);
	mode = oflag & O_CREAT || (oflag & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
	va_end(rest);
	if (dmabuf_to_give >= 0 && !strcmp(file, "/dev/tensormem"))
		file = "/dev/null";
	return openat(AT_FDCWD, file, oflag, mode);
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list rest;
	void *argument;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (dmabuf_to_give >= 0 && request == TENSORMEM_PIN)
		return dup(dmabuf_to_give);
	return (int)syscall(SYS_ioctl, fd, request, argument);
}

/* Up from the first half of the buffer, and down into the second. */
static void copy_through(lt_buffer *buffer)
{
	size_t half = lt_buffer_size(buffer) / 2;
	char *data = lt_buffer_data(buffer);
	lt_scope scope = lt_scope_open();

	for (size_t i = 0; i < half; i++)
		data[i] = (char)(i % 251);
	assert_ok(lt_copy_(lt_from_buffer(buffer, half, LT_SHAPE(half), LT_U8),
			   lt_to_device(lt_from_buffer(buffer, 0, LT_SHAPE(half), LT_U8), DEVICE)));
	assert_memory_equal(data, data + half, half);
	lt_scope_close(scope);
	lt_buffer_release(buffer);
	assert_ok(lt_memory_trim(DEVICE));
}

CHILD_TEST(a_pinned_buffer_is_imported_by_address_or_as_a_dmabuf_or_else_staged)
{
	lt_buffer *shared = lt_buffer_new(MiB + 2, LT_BUFFER(.shareable = true));
	int at_first;

	use_device();
	at_first = shim.allocations;
	copy_through(lt_buffer_new(MiB + 2, NULL));
	assert_true(shim.host_imports == 1 && shim.copies_of_imports == 2);

	shim.refuses_host_pointers = true;
	copy_through(lt_buffer_new(MiB + 2, NULL));
	assert_int_equal(shim.copies_of_imports, 2);

	dmabuf_to_give = lt_buffer_fd(shared);
	assert_true(lt_buffer_dmabuf(shared) >= 0);
	copy_through(shared);
	assert_true(shim.dmabuf_imports == 1 && shim.copies_of_imports == 4);
	assert_true(shim.foreign_acquires == 2 && shim.foreign_releases == 2);
	assert_int_equal(shim.allocations, at_first);
}

/* The layer reports whatever a failed attempt leaves on the device. */
CHILD_TEST(opening_survives_a_failure_of_any_call)
{
	int failures = 0;

	do
		shim.calls_until_failure = ++failures;
	while (!lt_default_stream(DEVICE) && lt_error_status() == LT_ERR_MEMORY &&
	       !shim.allocations);
	shim.calls_until_failure = 0;
	use_device();
	assert_true(failures > 5);
}

static void work_with_a_failure(void *calls)
{
	lt_graph *graph;
	lt_status status;
	lt_tensor *x;
	float got[2] = { 0 };

	use_device();
	shim.calls_until_failure = *(int *)calls;
	x = floats(0, 1);
	graph = x ? capture_count(x, 1) : NULL;
	status = graph ? LT_OK : lt_error_status();
	for (int i = 0; !status && i < 3; i++)
		status = lt_graph_run(graph, NULL, 0, NULL, 0);
	status = status ?: lt_copy_out(x, LT_F32, got, &(size_t){ 2 });
	if (status != LT_ERR_MEMORY && status != LT_ERR_DEVICE) {
		assert_ok(status);
		assert_true(got[0] == 3 && got[1] == 4);
	}
	lt_graph_free(graph);
	if (shim.calls_until_failure)
		_exit(1);
	if (status == LT_ERR_MEMORY)
		assert_values(floats(1, 2), 1, 2);
}

CHILD_TEST(work_is_right_or_is_an_error_whichever_call_fails)
{
	int calls = 0, status;

	do {
		calls++;
		status = wait_for(start_child(work_with_a_failure, &calls));
	} while (!status);
	assert_true(WIFEXITED(status) && calls > 10);
}

static void note_status(lt_status status, const char *message, void *noted)
{
	*(atomic_int *)noted = status;
}

CHILD_TEST(a_lost_device_is_an_error_from_then_on)
{
	lt_tensor *x = hold_device();
	atomic_int noted = -1;

	for (int i = 0; i < 3; i++)
		assert_ok(lt_add_(x, lt_float(1)));
	assert_ok(lt_on_complete(x, note_status, &noted));
	shim.is_lost = true;
	shim.is_held = false;
	assert_fails(lt_synchronize(x), LT_ERR_DEVICE, "the device is lost");
	while (noted < 0)
		usleep(1000);
	assert_int_equal(noted, LT_ERR_DEVICE);

	shim.is_lost = false;
	assert_refused(lt_data(x), LT_ERR_DEVICE, "vulkan:0 failed");
	assert_fails(lt_add_(x, lt_float(1)), LT_ERR_DEVICE, "vulkan:0 failed");
	assert_refused(floats(1, 2), LT_ERR_DEVICE, "vulkan:0 failed");
	lt_release(x);
	assert_ok(lt_memory_trim(DEVICE) ?: lt_use_device("vulkan:1"));
	assert_values(floats(1, 2), 1, 2);
}

/* The second kernel is compiled with what the first has left for exit() to destroy. */
CHILD_TEST(a_process_may_exit_with_new_kernels_still_queued)
{
	setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
	use_device();
	assert_values(lt_neg(floats(1, 2)), -1, -2);
	assert_made(lt_abs(floats(1, 2)));
}

CHILD_TEST(dlpack_and_the_stream_handle_are_refused)
{
	use_device();
	assert_refused(lt_to_dlpack(floats(1, 2)), LT_ERR_DEVICE, "copy it to cpu");
	assert_refused(lt_stream_handle(lt_current_stream()), LT_ERR_DEVICE, "no native handle");
}

/* Only test_vulkan.py asks for this, to see the layer object and the runner fail. */
static void two_uploads_with_no_barrier_between(void **state)
{
	lt_tensor *x = hold_device();

	shim.drops_barriers = true;
	for (int i = 0; i < 3; i++)
		assert_ok(lt_copy_in(x, LT_F32, (float[]){ 1, 2 }, 2));
	shim.is_held = false;
}

int main(void)
{
	const struct CMUnitTest hazard[] = {
		{ "hazard", run_in_child,
		  .initial_state = (void *)two_uploads_with_no_barrier_between }
	};

	return getenv("TEST_HAZARD") ? cmocka_run_group_tests(hazard, NULL, NULL) :
				       run_all_tests(NULL, NULL);
}
