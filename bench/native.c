/* SPDX-License-Identifier: MIT */
/* The cases that libtensor runs from C. The benchmark's process ends on any failure. */
#include "native.h"

#include "../examples/common.h"
#include "../examples/models/model.h"

struct captured {
	lt_graph *graph;
	lt_tensor *inputs[2], *output;
};

static lt_tensor *wrap(void *data, lt_shape shape, lt_dtype dtype)
{
	return lt_wrap(data, lt_shape_numel(shape) * lt_dtype_size(dtype), shape, dtype, NULL);
}

static lt_tensor *input_like(const lt_tensor *x)
{
	return lt_capture_input(lt_shape_of(x), lt_dtype_of(x), NULL);
}

/* Only one captured model exists at a time: the next call frees this one. */
struct captured *capture_model(const char *name, const char *path, int64_t batch, int64_t tokens,
			       void *input, float *output)
{
	static struct captured captured;
	static struct model *model;
	lt_tensor *placeholder, *lengths, *result;

	if (model) {
		lt_graph_free(captured.graph);
		lt_release(captured.inputs[0]);
		lt_release(captured.inputs[1]);
		lt_release(captured.output);
		model_free(model);
	}
	model = model_load(name, path, "cpu", WEIGHTS_COPIED);
	captured.inputs[0] = model->vocabulary ?
				     wrap(input, LT_SHAPE(batch, tokens), LT_I32) :
				     wrap(input, LT_SHAPE(batch, IMAGE_SIDE, IMAGE_SIDE, 3), LT_U8);
	captured.inputs[1] = lt_full(lt_int(tokens), LT_SHAPE(batch), LT_I32, NULL);
	captured.output = wrap(output, LT_SHAPE(batch, model->outputs), LT_F32);
	lt_capture_begin();
	placeholder = input_like(captured.inputs[0]);
	lengths = input_like(captured.inputs[1]);
	result = model->forward(model, placeholder, model->vocabulary ? lengths : LT_NONE);
	captured.graph = lt_capture_end(&result, 1);
	require(captured.graph);
	return &captured;
}

void run_model(struct captured *captured)
{
	require(!lt_graph_run_into(captured->graph, captured->inputs, 2, &captured->output, 1));
}

void add_repeatedly(float *a_data, float *b_data, float *sums, int count, int times)
{
	lt_tensor *a = lt_from_data(a_data, LT_SHAPE(count), LT_F32, NULL);
	lt_tensor *b = lt_from_data(b_data, LT_SHAPE(count), LT_F32, NULL), *last;

	while (--times)
		lt_release(lt_add(a, b));
	last = lt_add(a, b);
	require(!lt_copy_out(last, LT_F32, sums, &(size_t){ count }));
	lt_release(last);
	lt_release(a);
	lt_release(b);
}

double seconds_to_capture_chain(void)
{
	double start, seconds;
	lt_tensor *x[3], *y;
	lt_graph *graph;

	require(lt_cpu_threads() > 0); /* start the library before the timing */
	start = seconds_on(CLOCK_MONOTONIC);
	lt_capture_begin();
	for (int i = 0; i < 3; i++)
		x[i] = lt_capture_input(LT_SHAPE(1 << 24), LT_F32, NULL);
	y = lt_add(lt_mul(lt_tanh(lt_add(lt_mul(x[0], x[1]), x[2])), x[0]), lt_int(1));
	graph = lt_capture_end(&y, 1);
	seconds = seconds_on(CLOCK_MONOTONIC) - start;
	require(graph);
	lt_graph_free(graph);
	return seconds;
}
