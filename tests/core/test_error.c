/* SPDX-License-Identifier: MIT */
/* Errors, options structs and device names. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "support.h"

static lt_tensor *zeros(lt_shape shape)
{
	return lt_zeros(shape, LT_F32, NULL);
}

TEST(a_chain_keeps_its_first_error)
{
	lt_tensor *y = lt_relu(lt_add(lt_matmul(zeros(LT_SHAPE(64, 784)), zeros(LT_SHAPE(512, 10))),
				      lt_float(0.5)));

	assert_null(lt_zeros(lt_shape_of(y), lt_dtype_of(y), NULL));
	assert_null(lt_reshape(zeros(LT_SHAPE(4)), LT_SHAPE(lt_dim(y, 0), 2)));
	assert_int_equal(lt_backward(y), LT_ERR_SHAPE);
	assert_string_equal(
		lt_error_message(),
		"matmul: cannot multiply [64, 784] by [512, 10]: 784 != 512; check `a` and `b`");
}

TEST(null_without_an_error_names_the_argument)
{
	assert_refused(lt_add(lt_float(1), NULL), LT_ERR_ARGUMENT, "add: `b` is NULL");
	assert_refused(lt_linear(zeros(LT_SHAPE(1)), zeros(LT_SHAPE(1, 1)), NULL), LT_ERR_ARGUMENT,
		       "`bias` is NULL (to leave it out, give LT_NONE)");
	assert_refused(lt_sum(LT_NONE, LT_ALL_AXES, false), LT_ERR_ARGUMENT,
		       "`x` cannot be LT_NONE");
	assert_string_equal(lt_error_message(), "");
}

static void assert_says(bool succeeded, const char *message)
{
	assert_false(succeeded);
	assert_string_equal(lt_error_message(), message);
	lt_error_clear();
}

TEST(a_message_shows_what_was_given_and_blames_no_bystander)
{
	lt_tensor *two = zeros(LT_SHAPE(2)), *filters = zeros(LT_SHAPE(4, 3, 3, 3));

	assert_says(lt_where(two, two, zeros(LT_SHAPE(3))),
		    "where: cannot broadcast [2] with [3]: 2 != 3; check `a`, `b` and `c`");
	assert_says(lt_reshape(two, LT_SHAPE(-1, -1)),
		    "reshape: in [-1, -1], only one extent may be -1; check `shape`");
	assert_says(
		lt_conv2d(zeros(LT_SHAPE(3, 5, 2)), filters, LT_NONE, NULL),
		"conv2d: a window of 3 does not fit the image's width, 2; check `x` and `weight`");
	assert_says(lt_conv2d(zeros(LT_SHAPE(8, 8, 3)), filters, LT_NONE, NULL),
		    "conv2d: `x` [8, 8, 3] by `weight` [4, 3, 3, 3]: the channels differ: 8 != 3");
	assert_ok(lt_freeze(two));
	assert_says(!lt_add_(two, lt_int(1)),
		    "add_: the target is read-only (clone it first); check `a`");
}

static void *fail_on_own_thread(void *status)
{
	lt_neg(NULL);
	*(lt_status *)status = lt_error_status();
	return NULL;
}

TEST(errors_belong_to_their_thread)
{
	lt_status status = LT_OK;

	run_on_threads(1, fail_on_own_thread, &status);
	assert_int_equal(status, LT_ERR_ARGUMENT);
	assert_int_equal(lt_error_status(), LT_OK);
}

static void count_errors(lt_status status, const char *message, void *count)
{
	*(int *)count += status == LT_ERR_SHAPE && message == lt_error_message();
}

TEST(the_handler_runs_once_for_a_chain)
{
	int count = 0;

	lt_set_error_handler(count_errors, &count);
	lt_exp(lt_neg(lt_add(zeros(LT_SHAPE(2)), zeros(LT_SHAPE(3)))));
	lt_set_error_handler(NULL, NULL);
	zeros(LT_SHAPE(-1));
	assert_int_equal(count, 1);
}

TEST(options_may_come_from_an_older_or_newer_header)
{
	struct {
		lt_placement known;
		uint64_t added;
	} newer = { { .size = sizeof(newer), .device = "reference" } };
	lt_placement older = { offsetof(lt_placement, stream), "reference",
			       .pinned_for = "unread" };

	assert_string_equal(lt_device_of(lt_empty(LT_SHAPE(1), LT_U8, &older)), "reference");
	assert_string_equal(lt_device_of(lt_empty(LT_SHAPE(1), LT_U8, &newer.known)), "reference");
	newer.added = 1;
	assert_refused(lt_empty(LT_SHAPE(1), LT_U8, &newer.known), LT_ERR_UNAVAILABLE, "field");
	assert_refused(lt_empty(LT_SHAPE(1), LT_U8, &(lt_placement){ .device = "cpu" }),
		       LT_ERR_ARGUMENT, "`size` is 0");
}

TEST(device_names_are_known_missing_or_wrong)
{
	static const char *const wrong[] = {
		"", "gpu", "cp", "cpu:", "cpu:-1", "cpu:0x", "cpu:99999999999999999999", "fake:0"
	};

	assert_fails(lt_use_device("metal"), LT_ERR_UNAVAILABLE, "not available in this build");
	assert_fails(lt_use_device("webgpu"), LT_ERR_UNAVAILABLE, "not available in this build");
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_fails(lt_use_device(wrong[i]), LT_ERR_ARGUMENT, "there is no device");
	assert_string_equal(lt_stream_device(lt_current_stream()), "cpu");
}

TEST(the_devices_that_a_message_lists_are_those_of_this_build)
{
	static const char *const families[] = { "cpu",	  "reference", "fake", "cuda",
						"vulkan", "webgpu",    "metal" };
	char list[256], word[32];

	assert_null(lt_device_description("nonesuch"));
	snprintf(list, sizeof(list), "%s", lt_last_error()->text);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		bool is_built = lt_device_description(families[i]) ||
				!strstr(lt_error_message(), "not available in this build");

		snprintf(word, sizeof(word), " %s", families[i]);
		assert_int_equal(strstr(list, word) != NULL, is_built);
	}
	assert_non_null(strstr(list, " cpu:N"));
	assert_null(strstr(list, " reference:N"));
	lt_error_clear();
}

/* `names` has each name in the text, and a space after each. */
static void assert_parts(const char *function, const char *arguments, const char *text,
			 const char *names)
{
	const lt_error *error = lt_last_error();
	char found[128] = "", *end = found;

	for (size_t i = 0; i < error->name_count; i++)
		end += sprintf(end, "%.*s ", (int)error->names[i].length,
			       error->text + error->names[i].offset);
	assert_string_equal(error->function, function);
	assert_string_equal(error->arguments, arguments);
	assert_string_equal(error->text, text);
	assert_string_equal(found, names);
	assert_string_equal(error->message, lt_error_message());
	assert_int_equal(error->status, lt_error_status());
	lt_error_clear();
}

TEST(an_error_comes_in_parts)
{
	assert_parts("", "", "", "");
	lt_add(zeros(LT_SHAPE(2)), zeros(LT_SHAPE(3)));
	assert_parts("add", "a b", "cannot broadcast [2] with [3]: 2 != 3", "");
	lt_neg(lt_quantize(zeros(LT_SHAPE(2)), lt_float(1), LT_NONE, 0));
	assert_parts("neg", "a",
		     "`a` is quantized (use `lt_dequantize()`, or `lt_quantized_values()`)",
		     "a lt_dequantize() lt_quantized_values() ");
	lt_error_set_in(LT_ERR_FORMAT, "decode", "%s: `%s` is %d", "`a`.jpg", "depth", 3);
	assert_string_equal(lt_error_message(), "decode: `a`.jpg: `depth` is 3");
	assert_parts("decode", "depth", "`a`.jpg: `depth` is 3", "depth ");
}

TEST(the_callers_text_is_never_taken_for_a_name)
{
	lt_dict *dict = lt_dict_new();

	lt_load_npy("no \"`path`", NULL);
	assert_int_equal(lt_last_error()->error_number, ENOENT);
	assert_parts("load_npy", "", "\"no \"`path`\": No such file or directory", "");
	lt_dict_get(dict, "`name`");
	assert_parts("dict_get", "", "no tensor is named \"`name`\"", "");
	lt_dict_free(dict);
}

static lt_status decode(const lt_host_data *data, void *context)
{
	return lt_error_set_in(LT_ERR_FORMAT, "decode", "`depth` is 3");
}

TEST(a_failure_of_queued_work_keeps_its_parts)
{
	lt_stream *stream = lt_stream_new("cpu", NULL);
	lt_tensor *x = zeros(LT_SHAPE(2));

	assert_ok(lt_use_stream(stream) || lt_call_host(decode, NULL, NULL, 0, &x, 1, NULL));
	assert_int_equal(lt_synchronize(lt_neg(x)), LT_ERR_FORMAT);
	assert_string_equal(lt_last_error()->reported_by, "synchronize");
	assert_string_equal(lt_error_message(),
			    "synchronize: queued work failed: decode: `depth` is 3");
	assert_parts("decode", "depth", "`depth` is 3", "depth ");
	lt_stream_free(stream);
}

static lt_status add_wrongly(lt_tensor *grad, void *context)
{
	return lt_add_(grad, zeros(LT_SHAPE(3)));
}

TEST(an_error_in_a_hook_names_the_hooks_own_call)
{
	lt_tensor *x = zeros(LT_SHAPE(2));

	assert_ok(lt_set_requires_grad(x, true) || lt_set_grad_hook(x, add_wrongly, NULL));
	assert_int_equal(lt_backward(lt_sum(x, LT_ALL_AXES, false)), LT_ERR_SHAPE);
	assert_string_equal(lt_last_error()->function, "add_");
	lt_error_clear();
}

TEST(operands_must_share_a_device)
{
	lt_tensor *here = TENSOR(LT_F32, LT_SHAPE(2), 1, 2),
		  *there = lt_to_device(here, "reference");

	assert_refused(lt_add(here, there), LT_ERR_DEVICE, "cpu and reference");
	assert_refused(lt_matmul(there, here), LT_ERR_DEVICE, "reference and cpu");
	assert_string_equal(lt_device_of(lt_add(lt_float(1), there)), "reference");
	assert_values(lt_add(here, lt_to(there, LT_F32, NULL)), 2, 4);
}

TEST(fake_tensors_have_shapes_and_no_values)
{
	lt_tensor *x, *weight;

	assert_ok(lt_use_device("fake"));
	x = zeros(LT_SHAPE(1 << 20, 3, 1024, 1024));
	weight = zeros(LT_SHAPE(8, 3, 3, 3));
	assert_ok(lt_set_requires_grad(weight, true));
	x = lt_relu(lt_conv2d(x, weight, LT_NONE, LT_CONV(.stride = { 2, 2 })));
	assert_shape(x, LT_SHAPE(1 << 20, 8, 511, 511));
	assert_ok(lt_backward(lt_mean(x, LT_ALL_AXES, false)));
	assert_shape(lt_grad(weight), LT_SHAPE(8, 3, 3, 3));
	assert_refused(lt_data(x), LT_ERR_DEVICE, "no values");
	assert_refused(lt_to_device(weight, "cpu"), LT_ERR_DEVICE, "no values");
}

TEST(running_out_of_memory_names_the_function_that_was_called)
{
	lt_tensor *one = lt_ones(LT_SHAPE(1, 1), LT_F32, NULL);
	lt_tensor *column = lt_expand(one, LT_SHAPE(INT64_C(1) << 25, 1));
	lt_tensor *vast = lt_expand(one, LT_SHAPE(INT64_C(1) << 25, INT64_C(1) << 25));

	assert_refused(lt_add(vast, one), LT_ERR_MEMORY, "add: allocate");
	assert_refused(lt_clone(vast), LT_ERR_MEMORY, "clone: allocate");
	assert_refused(lt_matmul(column, lt_t(column)), LT_ERR_MEMORY, "matmul: allocate");
	assert_refused(lt_zeros(lt_shape_of(vast), LT_F32, NULL), LT_ERR_MEMORY, "zeros: allocate");
}

TEST(a_format_may_number_its_arguments)
{
	lt_error_set(LT_ERR_FORMAT, "%2$s: `depth` is %1$g, not %3$d", 0.5, "a.jpg", 8);
	assert_string_equal(lt_error_message(), "a.jpg: `depth` is 0.5, not 8");
}
