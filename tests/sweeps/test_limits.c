/* SPDX-License-Identifier: MIT */
/*
 * Each limit of docs/limits.md and the headers: just past it is refused cheaply, and at it works.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "system.h"

#define GiB (1024 * MiB)
#define MOST_STREAMS 1023
#define MOST_HEADER_BYTES 100000000
#define MOST_HEADER_VALUES (1 << 21)
#define MOST_ELEMENTS ((INT64_C(1) << 59) - 1)
#define PAST_INT32 (INT64_C(1) << 31)

/* This is several times what the slowest case needs, so that no busy machine reaches it. */
#define MOST_SECONDS 3

static double started_at, slowest;

static double seconds_used(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}

/* Past these, an allocation fails with another error, or the process is killed. */
static void set_caps(void)
{
#ifdef __SANITIZE_ADDRESS__
	set_limit(RLIMIT_AS, status_bytes("VmSize") + GiB);
#else
	set_limit(RLIMIT_AS, GiB);
#endif
	started_at = seconds_used();
	set_limit(RLIMIT_CPU, (size_t)started_at + 1 + MOST_SECONDS);
}

static void lift_caps(void)
{
	double seconds = seconds_used() - started_at;
	struct rlimit limit;

	if (getenv("TEST_TIMES") && seconds > slowest)
		print_message("# %.3f s: %.70s\n", slowest = seconds, lt_error_message());
	getrlimit(RLIMIT_AS, &limit);
	set_limit(RLIMIT_AS, limit.rlim_max);
	getrlimit(RLIMIT_CPU, &limit);
	set_limit(RLIMIT_CPU, limit.rlim_max);
}

static void check_past(bool has_failed, lt_status status, const char *text, int line)
{
	lift_caps();
	check_error(has_failed, status, text, __FILE__, line);
}

#define assert_past(has_failed, status, text) \
	(set_caps(), check_past(has_failed, status, text, __LINE__))

static lt_tensor *fake(lt_shape shape)
{
	return lt_empty(shape, LT_F32, LT_PLACE(.device = "fake"));
}

static lt_tensor *of_rank(int rank)
{
	lt_shape shape = { rank };

	for (int i = 0; i < rank && i < LT_MAX_RANK; i++)
		shape.dims[i] = 1;
	return lt_ones(shape, LT_F32, NULL);
}

CHILD_TEST(limit_on_rank)
{
	assert_values(lt_neg(of_rank(16)), -1);
	assert_past(!of_rank(17), LT_ERR_LIMIT, "rank 17");
	assert_past(!lt_unsqueeze(of_rank(16), LT_AXES(0)), LT_ERR_LIMIT, "rank 16");
}

CHILD_TEST(limit_on_elements)
{
	assert_int_equal(lt_numel(fake(LT_SHAPE(MOST_ELEMENTS))), MOST_ELEMENTS);
	assert_made(lt_empty(LT_SHAPE(0, MOST_ELEMENTS), LT_F64, NULL));
	assert_past(!lt_zeros(LT_SHAPE(MOST_ELEMENTS + 1), LT_U8, NULL), LT_ERR_LIMIT, "2^59 - 1");
	assert_past(!lt_zeros(LT_SHAPE(0, MOST_ELEMENTS + 1), LT_U8, NULL), LT_ERR_LIMIT,
		    "2^59 - 1");
}

CHILD_TEST(limit_on_tensors_in_an_index)
{
	lt_entry entries[17];

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		entries[i] = LT_BY(lt_bool(true));
	assert_values(lt_index(of_rank(1), entries, 16), 1);
	assert_past(!lt_index(of_rank(1), entries, 17), LT_ERR_LIMIT, "16 tensors");
}

/* A list at the limit would take 16 GiB. */
CHILD_TEST(limit_on_length_of_a_list)
{
	lt_tensor *x = of_rank(1);

	assert_past(!lt_cat(&x, PAST_INT32, 0), LT_ERR_LIMIT, "2^31 - 1");
	assert_past(!lt_stack(&x, PAST_INT32, 0), LT_ERR_LIMIT, "2^31 - 1");
	assert_past(!lt_add_n(&x, PAST_INT32), LT_ERR_LIMIT, "2^31 - 1");
}

CHILD_TEST(limit_on_window)
{
	lt_tensor *x = of_rank(4), *tall = fake(LT_SHAPE(1, 1, PAST_INT32, 1));

	assert_values(lt_conv2d(x, x, LT_NONE,
				LT_CONV(.stride = { INT32_MAX, 1 }, .dilation = { INT32_MAX, 1 })),
		      1);
	assert_made(lt_conv2d(tall, fake(lt_shape_of(x)), LT_NONE,
			      LT_CONV(.padding = { INT32_MAX, 0 })));
	assert_made(lt_max_pool2d(tall, LT_MAX_POOL(.kernel = { INT32_MAX, 1 })));
	assert_past(!lt_conv2d(x, x, LT_NONE, LT_CONV(.stride = { PAST_INT32, 1 })),
		    LT_ERR_ARGUMENT, "`stride`");
	assert_past(!lt_conv2d(x, x, LT_NONE, LT_CONV(.padding = { PAST_INT32, 1 })),
		    LT_ERR_ARGUMENT, "`padding`");
	assert_past(!lt_conv2d(x, x, LT_NONE, LT_CONV(.dilation = { PAST_INT32, 1 })),
		    LT_ERR_ARGUMENT, "`dilation`");
	assert_past(!lt_max_pool2d(tall, LT_MAX_POOL(.kernel = { PAST_INT32, 1 })), LT_ERR_ARGUMENT,
		    "`kernel`");
}

CHILD_TEST(limit_on_one_allocation)
{
	assert_past(!lt_zeros(LT_SHAPE(1LL << 50), LT_U8, NULL), LT_ERR_MEMORY, "at most");
	assert_past(!lt_zeros(LT_SHAPE(GiB), LT_U8, NULL), LT_ERR_MEMORY, "1 GiB");
	set_caps();
	assert_made(lt_empty(LT_SHAPE(768 * MiB), LT_U8, NULL));
}

CHILD_TEST(limit_on_pinned_memory)
{
	lt_buffer *buffer;

	set_limit(RLIMIT_MEMLOCK, 64 * KiB);
	drop_capabilities();
	assert_past(!lt_buffer_new(64 * KiB + 1, NULL), LT_ERR_LIMIT, "memlock limit");
	assert_past(!lt_buffer_new(512 * MiB, NULL), LT_ERR_LIMIT, "memlock limit");
	if (!access("/dev/tensormem", F_OK))
		skip_in_child("the module counts the pins of the user's other processes too");
	buffer = lt_buffer_new(64 * KiB, NULL);
	assert_made(buffer);
	lt_buffer_release(buffer);
}

CHILD_TEST(limit_on_numbers_of_devices)
{
	assert_past(lt_use_device("cpu:64"), LT_ERR_ARGUMENT, "no device");
	assert_past(lt_use_device("cuda:64"), LT_ERR_ARGUMENT, "no device");
	assert_past(lt_use_device("vulkan:64"), LT_ERR_ARGUMENT, "no device");
	assert_int_not_equal(lt_use_device("cpu:63"), LT_ERR_ARGUMENT);
}

CHILD_TEST(limit_on_threads)
{
	setenv("LT_NUM_THREADS", "1025", 1);
	assert_past(lt_cpu_threads() < 0, LT_ERR_ARGUMENT, "1 to 1024");
	setenv("LT_NUM_THREADS", "1024", 1);
	assert_int_equal(lt_cpu_threads(), 1024);
}

/*
 * Writes and loads a file of one empty tensor, whose header has `bytes` bytes and `values` JSON
 * values. A member that is no part of the format holds the spare values. Its name has punctuation,
 * which must not be counted as values.
 */
static lt_dict *load_safetensors(const char *path, uint64_t bytes, size_t values, bool is_past)
{
	static const char start[] = "{\"x\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0],"
				    "\"\\\",[{\\\\\":[0";
	char *file = memset(malloc(8 + bytes), ' ', 8 + bytes), *next = file + 8;

	memcpy(file, &bytes, 8);
	next = mempcpy(next, start, strlen(start));
	for (size_t i = 9; i < values; i++)
		next = mempcpy(next, ",0", 2);
	memcpy(next, (char[]){ ']', '}', '}' }, 3);
	write_file(path, file, 8 + bytes);
	free(file);
	if (is_past)
		set_caps();
	return lt_load_safetensors(path, NULL);
}

CHILD_TEST(limit_on_safetensors_header_that_is_read)
{
	lt_dict *longest = load_safetensors("a", MOST_HEADER_BYTES, 9, false);
	lt_dict *fullest = load_safetensors("b", 5 * MiB, MOST_HEADER_VALUES, false);

	assert_ok(!longest || !fullest);
	lt_dict_free(longest);
	lt_dict_free(fullest);
	check_past(!load_safetensors("a", MOST_HEADER_BYTES + 1, 9, true), LT_ERR_LIMIT,
		   "100000000", __LINE__);
	check_past(!load_safetensors("a", MOST_HEADER_BYTES, MOST_HEADER_VALUES + 1, true),
		   LT_ERR_LIMIT, "2097152", __LINE__);
}

CHILD_TEST(limit_on_safetensors_header_that_is_written)
{
	char *text = memset(calloc(MOST_HEADER_BYTES + 1, 1), 'a', MOST_HEADER_BYTES), name[16];
	lt_tensor *x = of_rank(16);
	lt_dict *dict = lt_dict_new();

	assert_ok(lt_dict_set_metadata(dict, "key", text));
	free(text);
	assert_past(lt_save_safetensors("a", dict), LT_ERR_LIMIT, "100000000");
	assert_ok(lt_dict_set_metadata(dict, "key", ""));
	for (int i = 0; i <= MOST_HEADER_VALUES / (6 + 16); i++) {
		snprintf(name, sizeof(name), "%d", i);
		assert_ok(lt_dict_set(dict, name, x));
	}
	assert_past(lt_save_safetensors("a", dict), LT_ERR_LIMIT, "2097152");
	assert_int_equal(count_entries("."), 0);
	lt_dict_free(dict);
}

static void write_npy(uint32_t header_bytes)
{
	FILE *file = fopen("x.npy", "w");

	assert_non_null(file);
	fwrite("\x93NUMPY\2", 1, 8, file);
	fwrite(&header_bytes, sizeof(header_bytes), 1, file);
	fprintf(file, "%-*s\n\7", (int)header_bytes - 1,
		"{'descr': '|u1', 'fortran_order': False, 'shape': ()}");
	assert_int_equal(fclose(file), 0);
}

CHILD_TEST(limit_on_npy_header)
{
	write_npy(MiB);
	assert_values(lt_clone(lt_load_npy("x.npy", NULL)), 7);
	write_npy(MiB + 1);
	assert_past(!lt_load_npy("x.npy", NULL), LT_ERR_LIMIT, "1048576");
}

CHILD_TEST(limit_on_streams)
{
	static lt_stream *streams[MOST_STREAMS];
	pthread_attr_t small_stack;

	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 256 * KiB);
	pthread_setattr_default_np(&small_stack);
	pthread_attr_destroy(&small_stack);
	assert_past(!lt_stream_new("cpu", LT_STREAM(.capacity = 65537)), LT_ERR_LIMIT, "65536");
	for (int i = 0; i < MOST_STREAMS; i++) {
		streams[i] = lt_stream_new("cpu", LT_STREAM(.capacity = 1));
		if (!streams[i] && lt_error_errno() == EAGAIN)
			skip_in_child("this process may not have 1,023 threads");
		assert_made(streams[i]);
	}
	assert_past(!lt_stream_new("cpu", NULL), LT_ERR_LIMIT, "1023 streams");
	lt_stream_free(streams[0]);
	streams[0] = lt_stream_new("cpu", LT_STREAM(.capacity = 65536));
	assert_made(streams[0]);
	for (int i = 0; i < MOST_STREAMS; i++)
		lt_stream_free(streams[i]);
}

static lt_graph *graph_with(int inputs)
{
	lt_tensor *last = NULL;

	assert_ok(lt_capture_begin());
	while (inputs--)
		last = lt_capture_input(LT_SHAPE(1), LT_F32, NULL);
	return lt_capture_end(&last, 1);
}

CHILD_TEST(limit_on_tensors_of_a_graph)
{
	lt_graph *graph = graph_with(255);

	assert_made(graph);
	lt_graph_free(graph);
	assert_past(!graph_with(256), LT_ERR_LIMIT, "256 inputs and outputs");
	assert_past(!graph_with(257), LT_ERR_LIMIT, "256 inputs and outputs");
}

static lt_status do_nothing(const lt_host_data *data, void *context)
{
	return LT_OK;
}

static lt_status call_host(size_t inputs, size_t context_size)
{
	static char context[4097];
	lt_tensor *tensors[65];

	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++)
		tensors[i] = of_rank(1);
	return lt_call_host(do_nothing, context, tensors + 1, inputs, tensors, 1,
			    LT_HOST(.context_size = context_size));
}

CHILD_TEST(limit_on_host_function)
{
	lt_stream *stream = lt_stream_new("cpu", NULL);

	assert_ok(lt_use_stream(stream) || call_host(63, 4096) || lt_stream_synchronize(stream));
	assert_past(call_host(64, 0), LT_ERR_LIMIT, "64");
	assert_past(call_host(1, 4097), LT_ERR_LIMIT, "4096");
	lt_stream_free(stream);
}
