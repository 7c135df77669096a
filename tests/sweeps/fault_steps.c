/* SPDX-License-Identifier: MIT */
/* A little of all that the library does. */
#include "fault_steps.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include <libtensor/dlpack_types.h>

#include "onnx_bytes.h"

#define LONG_NAME "a name that outgrows the first buffer of a JSON parser"

uint64_t digest;

void mix_bytes(const void *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		digest = digest * 131 + ((const uint8_t *)data)[i];
}

static bool mix_text(const char *text)
{
	if (text)
		mix_bytes(text, strlen(text));
	return text;
}

static bool mix(const lt_tensor *x)
{
	static double values[4096];
	size_t count = sizeof(values) / sizeof(*values);

	if (lt_copy_out(x, LT_F64, values, &count))
		return false;
	mix_bytes(values, count * sizeof(*values));
	return true;
}

static lt_tensor *ramp(lt_shape shape)
{
	return lt_reshape(
		lt_linspace(lt_float(-1), lt_float(2), lt_shape_numel(shape), true, LT_F32, NULL),
		shape);
}

static lt_tensor *total(const lt_tensor *x)
{
	return lt_sum(x, LT_ALL_AXES, false);
}

static bool start(void)
{
	int facts[2];

	if (!mix_text(lt_cpu_isa()))
		return false;
	facts[0] = lt_cpu_threads();
	facts[1] = lt_cpu_nodes();
	mix_bytes(facts, sizeof(facts));
	return true;
}

static bool share_among_threads(void)
{
	return mix(total(lt_ones(LT_SHAPE(1 << 18), LT_F32, NULL)));
}

static bool run_each_command(void)
{
	lt_tensor *x = ramp(LT_SHAPE(4, 8)), *image = ramp(LT_SHAPE(1, 2, 4, 4));
	lt_tensor *order = lt_argsort(lt_sin(x), 1, true);

	return mix(lt_matmul(x, lt_t(x))) && mix(lt_cumsum(x, 1, true)) && mix(lt_softmax(x, 1)) &&
	       mix(lt_gather(x, 1, order)) && mix(lt_scatter_add(x, 1, order, x)) &&
	       mix(lt_searchsorted(x, x, false, LT_NONE)) &&
	       mix(lt_conv2d(image, ramp(LT_SHAPE(2, 2, 3, 3)), LT_NONE,
			     LT_CONV(.padding = { 1, 1 }))) &&
	       mix(lt_max_pool2d(image, LT_MAX_POOL(.kernel = { 2, 2 })));
}

static bool run_composed_ops(void)
{
	lt_tensor *x = ramp(LT_SHAPE(4, 8)), *frozen = ramp(LT_SHAPE(8, 8)), *counts, *halves[2];
	lt_tensor *mask = lt_gt(x, lt_int(0));
	lt_generator *generator = lt_generator_new(1);
	bool ok = mix(lt_dropout(generator, x, 0.5)) && mix(lt_randperm(generator, 9, NULL)) &&
		  !lt_freeze(frozen) && mix(lt_linear(x, frozen, LT_NONE)) &&
		  mix(lt_linear(x, lt_quantize(frozen, lt_float(0.1), LT_NONE, 0), LT_NONE)) &&
		  mix(lt_linear_rounded(x, lt_pack(lt_encode(frozen, "affine_u4", NULL)), LT_NONE,
					LT_ROUND_TO_I8)) &&
		  mix(lt_dequantize(lt_encode(lt_flatten(x, 0, 1), "Q4_0", NULL))) &&
		  mix(lt_scaled_dot_product_attention(x, x, x, LT_NONE,
						      LT_ATTENTION(.causal = true))) &&
		  mix(lt_attention(
			  x, x, x, LT_NONE, lt_int(1), lt_int(3), LT_NONE,
			  LT_ATTENTION(.causal = true, .dropout = 0.5, .generator = generator))) &&
		  mix(lt_rotary_embedding(x, lt_t(x), lt_t(x), lt_int(1), NULL)) &&
		  mix(lt_index(x, &LT_BY(mask), 1)) && mix(lt_unique(mask, NULL, NULL, &counts)) &&
		  mix(counts) && !lt_unstack(lt_reshape(x, LT_SHAPE(2, -1)), 0, halves, 2) &&
		  mix(lt_cat(halves, 2, 0)) && mix(lt_var(x, LT_AXES(1), 1, false)) &&
		  mix(lt_pad(x, LT_AXES(1), (int64_t[]){ 2 }, (int64_t[]){ 1 }, LT_PAD_REFLECT,
			     LT_NONE));

	lt_generator_free(generator);
	return ok;
}

static lt_tensor *loss_of(const lt_tensor *x, const lt_tensor *weight)
{
	lt_tensor *hidden = lt_layer_norm(lt_relu(lt_linear(x, weight, LT_NONE)), LT_SHAPE(3),
					  LT_NONE, LT_NONE, 1e-5);

	return lt_cross_entropy(hidden, lt_ones(LT_SHAPE(4), LT_I64, NULL), NULL);
}

static lt_optimizer *optimizer_of(lt_tensor *weight)
{
	return lt_set_requires_grad(weight, true) ? NULL : lt_adam(&weight, 1, 0.1, NULL);
}

static bool train(void)
{
	lt_tensor *weight = ramp(LT_SHAPE(3, 8));
	lt_optimizer *optimizer = optimizer_of(weight);
	bool ok = optimizer && !lt_backward(loss_of(ramp(LT_SHAPE(4, 8)), weight)) &&
		  !lt_optimizer_step(optimizer) && mix(weight);

	lt_optimizer_free(optimizer);
	return ok;
}

static lt_tensor *halved(lt_tensor *grad, void *context)
{
	return lt_mul(grad, lt_float(0.5));
}

static lt_status pass_gradient_on(const lt_rule_data *data, void *context)
{
	data->input_grads[0] = data->grads[0];
	return LT_OK;
}

static lt_tensor *recomputed_loss(lt_tensor *const *weights, size_t count, void *random)
{
	lt_tensor *cell, *state = ramp(LT_SHAPE(1, 1)),
			 *hiddens = lt_lstm(weights[0], state, state, weights[1], &cell), *same;

	if (lt_record_op(pass_gradient_on, NULL, &hiddens, 1, &cell, 1, &hiddens, &same, 1, NULL))
		return NULL;
	return lt_huber_loss(lt_dropout(random, same, 0.25), cell, 1, NULL);
}

static bool train_in_groups_with_own_gradients(void)
{
	lt_tensor *weights[] = { ramp(LT_SHAPE(2, 1, 4)), ramp(LT_SHAPE(4, 1)) };
	lt_optimizer *optimizer = optimizer_of(weights[0]);
	lt_generator *random = lt_generator_new(1);
	bool ok = optimizer && random && !lt_set_requires_grad(weights[1], true) &&
		  !lt_optimizer_add_group(optimizer, weights + 1, 1) &&
		  !lt_add_grad_filter(weights[0], halved, NULL, NULL) &&
		  !lt_backward(lt_checkpoint(recomputed_loss, random, weights, 2, NULL)) &&
		  mix(lt_clip_grad_norm(weights, 2, 0.01, 2)) && !lt_optimizer_step(optimizer) &&
		  mix(weights[1]);

	lt_generator_free(random);
	lt_optimizer_free(optimizer);
	return ok;
}

static lt_graph *capture_training(lt_tensor *weight, lt_optimizer *optimizer)
{
	lt_tensor *loss;

	if (!optimizer || lt_capture_begin())
		return NULL;
	loss = loss_of(lt_capture_input(LT_SHAPE(4, 8), LT_F32, NULL), weight);
	if (lt_backward(loss) || lt_optimizer_step(optimizer))
		loss = NULL;
	return lt_capture_end(&loss, 1);
}

static bool train_by_graph(void)
{
	lt_tensor *weight = ramp(LT_SHAPE(3, 8)), *x = ramp(LT_SHAPE(4, 8)), *loss;
	lt_optimizer *optimizer = optimizer_of(weight);
	lt_graph *graph = capture_training(weight, optimizer);
	lt_graph_cache *cache = lt_graph_cache_new(NULL);
	bool ok = !lt_graph_cache_put(cache, &x, 1, NULL, 0, graph, 0) &&
		  !lt_graph_run(graph, &x, 1, &loss, 1) && mix(loss) && mix(weight);

	lt_graph_cache_free(cache);
	lt_graph_free(graph);
	lt_optimizer_free(optimizer);
	return ok;
}

static bool draw_a_graph(void)
{
	lt_tensor *y =
		lt_capture_begin() ? NULL : lt_neg(lt_capture_input(LT_SHAPE(2), LT_F32, NULL));
	lt_graph *graph = lt_is_capturing() ? lt_capture_end(&y, 1) : NULL;
	bool ok = !lt_graph_save_dot("graph.dot", graph);

	lt_graph_free(graph);
	return ok;
}

static void count_call(lt_status status, const char *message, void *calls)
{
	*(atomic_int *)calls += status ? 100 : 1;
}

static bool use_a_stream(void)
{
	lt_stream *stream =
		lt_stream_new(lt_stream_device(lt_current_stream()), LT_STREAM(.capacity = 8));
	lt_tensor *x = lt_use_stream(stream) ? NULL : lt_exp(ramp(LT_SHAPE(4, 8)));
	lt_tensor *y = lt_matmul(x, lt_t(x));
	lt_event event;
	atomic_int calls = 0, completions = 0;
	bool is_watched = !lt_on_complete(y, count_call, &completions);
	bool ok = is_watched && lt_stream_completion_fd(stream) >= 0 &&
		  !lt_stream_on_complete(stream, count_call, &calls) &&
		  !lt_event_record(stream, &event) && !lt_event_wait(event, -1) &&
		  !lt_stream_synchronize(stream) && mix(y);

	lt_stream_free(stream);
	/* For a GPU, that callback runs on another stream. */
	while (is_watched && !completions)
		sched_yield();
	mix_bytes((int[]){ calls, completions }, 2 * sizeof(int));
	return ok;
}

static lt_tensor *over(lt_buffer *buffer)
{
	return lt_from_buffer(buffer, 0, LT_SHAPE(32), LT_F32);
}

static bool share_a_buffer(void)
{
	lt_buffer *buffer = lt_buffer_new(4096, LT_BUFFER(.shareable = true));
	lt_buffer *imported = buffer ? lt_buffer_import(lt_buffer_fd(buffer), NULL) : NULL;
	bool ok = !lt_copy_(over(buffer), ramp(LT_SHAPE(32))) && mix(over(imported)) &&
		  mix(lt_pin_memory(over(imported), "cpu")) &&
		  mix(lt_pin_memory(ramp(LT_SHAPE(8)), "cpu")) &&
		  mix(lt_empty_reserved(LT_SHAPE(8), LT_F32, NULL));

	lt_buffer_release(imported);
	lt_buffer_release(buffer);
	return ok;
}

static bool save_and_load_safetensors(void)
{
	lt_dict *dict = lt_dict_new(), *loaded = NULL;
	bool ok = !lt_dict_set(dict, LONG_NAME, lt_t(ramp(LT_SHAPE(2, 3)))) &&
		  !lt_dict_set(dict, "b", lt_cast(ramp(LT_SHAPE(3)), LT_I8)) &&
		  !lt_dict_set_metadata(dict, "note", LONG_NAME) &&
		  !lt_save_safetensors("x.safetensors", dict);

	if (ok)
		loaded = lt_load_safetensors("x.safetensors", NULL);
	ok = loaded && mix(lt_dict_get(loaded, LONG_NAME)) && mix(lt_dict_get(loaded, "b")) &&
	     mix_text(lt_dict_metadata(loaded, "note"));
	lt_dict_free(loaded);
	lt_dict_free(dict);
	return ok;
}

static bool save_and_load_npy(void)
{
	return !lt_save_npy("x.npy", ramp(LT_SHAPE(2, 3))) && mix(lt_load_npy("x.npy", NULL)) &&
	       mix(lt_mmap_npy("x.npy", NULL));
}

static bool write_and_read_batches(void)
{
	lt_file *file = lt_file_open("rows", LT_FILE(.writable = true));
	bool ok = !lt_file_write(file, 0, ramp(LT_SHAPE(40, 64))) && !lt_file_sync(file);
	lt_reader *reader =
		ok ? lt_reader_new(40, LT_READER(.shuffle = true, .block_rows = 40)) : NULL;
	lt_tensor *batch;

	lt_file_close(file);
	ok = !lt_reader_add(reader, 0, "rows",
			    LT_SOURCE(.dtype = LT_F32, .row_shape = LT_SHAPE(64))) &&
	     lt_reader_next(reader, &batch, 1) > 0 && mix(batch);
	lt_reader_free(reader);
	return ok;
}

static bool lend_and_borrow(void)
{
	struct DLManagedTensorVersioned *loan = lt_to_dlpack(ramp(LT_SHAPE(2, 3)));
	lt_tensor *x = lt_from_dlpack(loan);

	if (loan && !x)
		loan->deleter(loan);
	return mix(x);
}

static bool place_on_a_node(void)
{
	const char *node = lt_numa_device(0);
	lt_tensor *x = node ? lt_ones(LT_SHAPE(1 << 14), LT_F32, NULL) : NULL;

	return mix_text(node) && !lt_numa_migrate(x, node) && lt_numa_bytes_on(x, node) >= 0 &&
	       mix(total(lt_numa_interleave(x))) && mix(total(lt_numa_replicate(x))) &&
	       mix(lt_ones(LT_SHAPE(2), LT_F32, LT_PLACE(.device = node)));
}

/* The trace starts when a device opens. */
static bool trace_on_reference(void)
{
	return !lt_use_device("reference") && mix(lt_neg(ramp(LT_SHAPE(2))));
}

static bool open_the_gpu(void)
{
	return !lt_use_device("cuda:0");
}

static bool use_the_gpu(void)
{
	lt_tensor *x = open_the_gpu() ? ramp(LT_SHAPE(4, 8)) : NULL;
	const float *values = lt_data(lt_matmul(x, lt_t(x)));

	if (values)
		mix_bytes(values, 16 * sizeof(*values));
	return values && mix(total(lt_pin_memory(x, "cuda:0")));
}

static bool use_a_gpu_stream(void)
{
	return open_the_gpu() && use_a_stream();
}

static bool replay_on_the_gpu(void)
{
	lt_tensor *x = open_the_gpu() ? ramp(LT_SHAPE(4, 8)) : NULL, *y, *again;
	lt_graph *graph;
	bool ok;

	if (!x || lt_capture_begin())
		return false;
	y = total(lt_exp(lt_capture_input(LT_SHAPE(4, 8), LT_F32, NULL)));
	graph = lt_capture_end(&y, 1);
	ok = !lt_graph_run(graph, &x, 1, &y, 1) && mix(y) &&
	     !lt_graph_run(graph, &x, 1, &again, 1) && mix(again);
	lt_graph_free(graph);
	return ok;
}

static bool run_model(const struct message *bytes, size_t count)
{
	lt_model *model = lt_model_load_memory(bytes->data, bytes->size, NULL);
	lt_tensor *x = model ? ramp(LT_SHAPE(3, 2)) : NULL, *inputs[] = { x, x }, *outputs[2];
	bool ok = x;

	for (int round = 0; ok && round < 2; round++)
		ok = !lt_model_run(model, inputs, count, outputs, count) && mix(outputs[0]);
	lt_model_free(model);
	return ok;
}

static bool run_models(void)
{
	struct message layer = layer_model(), filter = filter_model();

	return run_model(&layer, 2) && run_model(&filter, 1);
}

/* clang-format off */
#define STEP(name, ...) { #name, name, __VA_ARGS__ }
/* clang-format on */

const struct step host_steps[] = {
	STEP(start),
	STEP(share_among_threads),
	STEP(run_each_command),
	STEP(run_composed_ops),
	STEP(train),
	STEP(train_by_graph),
	STEP(train_in_groups_with_own_gradients),
	STEP(draw_a_graph, "graph.dot"),
	STEP(use_a_stream),
	STEP(share_a_buffer),
	STEP(save_and_load_safetensors, "x.safetensors"),
	STEP(save_and_load_npy, "x.npy"),
	STEP(write_and_read_batches),
	STEP(lend_and_borrow),
	STEP(place_on_a_node),
	STEP(run_models),
	{ 0 },
};

const struct step traced_steps[] = { STEP(trace_on_reference), { 0 } };

const struct step gpu_steps[] = {
	STEP(use_the_gpu),
	STEP(use_a_gpu_stream),
	STEP(replay_on_the_gpu),
	{ 0 },
};
